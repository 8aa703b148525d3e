"""The recorders that we drive. Each says what it needs of a device, has a shell script, and checks its output."""

from oetrace.record.engines.base import Engine
from oetrace.record.engines.boot import Boot
from oetrace.record.engines.ftrace import Ftrace
from oetrace.record.engines.heaptrack import Heaptrack
from oetrace.record.engines.lttng import Lttng
from oetrace.record.engines.perf import Perf
from oetrace.record.engines.perfetto import Perfetto

ENGINES: dict[str, Engine] = {
    engine.name: engine for engine in (Perf(), Ftrace(), Heaptrack(), Lttng(), Perfetto(), Boot())
}
