// ThreadStates TRACE FILE writes what Trace Compass's Control Flow view would draw for an LTTng kernel trace, from its
// own analysis. Each line is one bar: thread ID, name, state, system call and nanoseconds, with tabs between them.

import java.io.PrintStream;
import org.eclipse.tracecompass.analysis.os.linux.core.model.ProcessStatus;
import org.eclipse.tracecompass.internal.analysis.os.linux.core.kernel.Attributes;
import org.eclipse.tracecompass.internal.analysis.os.linux.core.kernel.KernelStateProvider;
import org.eclipse.tracecompass.lttng2.kernel.core.trace.LttngKernelTrace;
import org.eclipse.tracecompass.statesystem.core.ITmfStateSystem;
import org.eclipse.tracecompass.statesystem.core.StateSystemFactory;
import org.eclipse.tracecompass.statesystem.core.StateSystemUtils;
import org.eclipse.tracecompass.statesystem.core.backend.StateHistoryBackendFactory;
import org.eclipse.tracecompass.tmf.ctf.core.event.CtfTmfEvent;

public class ThreadStates {
    public static void main(String[] arguments) throws Exception {
        ITmfStateSystem states = analyse(arguments[0]);
        var output = new PrintStream(arguments[1]); // Eclipse logs to the standard output.
        for (int thread : states.getQuarks(Attributes.THREADS, "*")) {
            var bars = StateSystemUtils.queryHistoryRange(states, thread, states.getStartTime(), states.getCurrentEndTime());
            for (var bar : bars) {
                output.printf("%s\t%s\t%s\t%s\t%d%n",
                    states.getAttributeName(thread),
                    valueAt(states, thread, Attributes.EXEC_NAME, bar.getEndTime()),
                    ProcessStatus.getStatusFromStateValue(bar.getStateValue()).name(),
                    valueAt(states, thread, Attributes.SYSTEM_CALL, bar.getStartTime()),
                    bar.getEndTime() - bar.getStartTime() + 1);
            }
        }
        output.close();
        System.exit(0); // The libraries leave threads behind.
    }

    static ITmfStateSystem analyse(String folder) throws Exception {
        var trace = new LttngKernelTrace();
        trace.initTrace(null, folder, CtfTmfEvent.class);
        var provider = new KernelStateProvider(trace, trace.getKernelEventLayout());
        var history = StateHistoryBackendFactory.createInMemoryBackend("kernel", provider.getStartTime());
        var states = StateSystemFactory.newStateSystem(history);
        provider.assignTargetStateSystem(states);
        var place = trace.seekEvent(0L);
        for (var event = trace.getNext(place); event != null; event = trace.getNext(place)) {
            provider.processEvent(event);
        }
        provider.dispose();
        return states;
    }

    static Object valueAt(ITmfStateSystem states, int thread, String name, long time) throws Exception {
        int attribute = states.optQuarkRelative(thread, name);
        return attribute == ITmfStateSystem.INVALID_ATTRIBUTE ? null : states.querySingleState(time, attribute).getValue();
    }
}
