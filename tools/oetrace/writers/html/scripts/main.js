import {byId} from "./dom.js";
import {startEvents} from "./event_list.js";
import {startFlame} from "./flame.js";
import {startFunctions} from "./functions.js";
import {startHeader} from "./header.js";
import {startListings} from "./listings.js";
import {startStrip} from "./strip.js";
import {startTables} from "./tables.js";
import {startTimelineInput} from "./timeline_input.js";
import {startTimeline} from "./timeline.js";

// It is shown first, since what is drawn takes its width from it.
// Those parts also come first, since asking for a width after the tables have changed would lay them out twice.
byId("main").hidden = false;
for (const start of [startStrip, startFlame, startTimeline, startTimelineInput, startHeader, startFunctions, startTables, startEvents, startListings]) start();
byId("main").dataset.readyAfter = String(performance.now());
