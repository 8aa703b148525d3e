/* SPDX-License-Identifier: MIT */
/* The settings, which the image's build writes from its TRACING_BLACKBOX variables. */
#include "blackbox.h"

#ifndef SETTINGS_FILE
#define SETTINGS_FILE "/etc/oetrace-blackbox.conf"
#endif

const char *const resource_names[RESOURCES] = {"memory", "cpu", "io"};
struct settings settings = {.directory = "", .release = "", .image = "", .id_file = ""};

static void take(const char *key, const char *value)
{
    static const struct {
        const char *key, **text;
        unsigned *number;
    } known[] = {
        {"directory", &settings.directory, NULL},
        {"release", &settings.release, NULL},
        {"image", &settings.image, NULL},
        {"id_file", &settings.id_file, NULL},
        {"room_kib", NULL, &settings.room_kib},
        {"daily_kib", NULL, &settings.daily_kib},
        {"ring_kib", NULL, &settings.ring_kib},
        {"repeats", NULL, &settings.repeats},
        {"pressure_seconds", NULL, &settings.pressure_seconds},
        {"pressure_memory", NULL, &settings.pressure[MEMORY]},
        {"pressure_cpu", NULL, &settings.pressure[CPU]},
        {"pressure_io", NULL, &settings.pressure[IO]},
    };

    if (!strcmp(key, "marker") && settings.marker_count < MAX_MARKERS)
        settings.markers[settings.marker_count++] = value;
    for (size_t i = 0; i < COUNT(known); i++) {
        if (strcmp(key, known[i].key))
            continue;
        if (known[i].text)
            *known[i].text = value;
        else
            *known[i].number = strtoul(value, NULL, 10);
    }
}

void read_settings(void)
{
    static struct buffer text;

    add_file(&text, SETTINGS_FILE);
    for (char *rest = text.data, *value; (value = strsep(&rest, "\n"));) {
        const char *key = strsep(&value, "=");

        if (value)
            take(key, value);
    }
    if (*settings.directory != '/' || !settings.room_kib || !settings.daily_kib || !settings.ring_kib) {
        complain(SETTINGS_FILE " lacks directory, room_kib, daily_kib or ring_kib: "
                               "build the image with IMAGE_FEATURES += \"tracing-blackbox\"");
        exit(2);
    }
}
