import static java.util.concurrent.TimeUnit.MICROSECONDS;

import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryType;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledExecutorService;
import java.util.stream.IntStream;

/** The workloads of {@code src/timers.rs}, step for step. */
final class Timers {
    private static final long SETTLE_NANOS = 500_000_000;

    static String scheduleCancel(ScheduledExecutorService timers, int pending, int tasks) {
        for (int number = 0; number < pending; number++) {
            scheduleFarOff(timers, number);
        }
        Workloads.pause(5_000_000);
        long start = System.nanoTime();
        for (int number = pending; number < pending + tasks; number++) {
            cancel(scheduleFarOff(timers, number));
        }
        long elapsed = System.nanoTime() - start;
        Tally.expect(0);
        return Workloads.perTask(elapsed, tasks);
    }

    private static Future<?> scheduleFarOff(ScheduledExecutorService timers, int number) {
        long micros = 3_600_000_000L + number * 2_654_435_761L % 3_600_000_000L;
        return timers.schedule((Runnable) new Payload(number), micros, MICROSECONDS);
    }

    static String lateness(ScheduledExecutorService timers, int tasks) {
        var delays = new long[tasks];
        long micros = 10_000;
        for (int number = 0; number < tasks; number++, micros += 1_037) {
            long due = System.nanoTime() + micros * 1_000;
            timers.schedule(Workloads.noteDelay(delays, number, due), micros, MICROSECONDS);
        }
        Workloads.pause(micros * 1_000);
        Tally.expect(tasks);
        return Workloads.percentiles(delays);
    }

    static String cpu(ScheduledExecutorService timers, int tasks) {
        long start = Workloads.cpuNanos();
        lateness(timers, tasks);
        return Workloads.perTask(Workloads.cpuNanos() - start, tasks);
    }

    static String cancelledMemory(ScheduledExecutorService timers, int batch, int tasks) {
        // The first calls load classes, which would count as kept.
        scheduleThenCancel(timers, 0, 1);
        liveBytes();
        long before = liveBytes();
        for (int first = 0; first < tasks; first += batch) {
            scheduleThenCancel(timers, first, Math.min(tasks, first + batch));
        }
        long kept = Math.max(0, liveBytes() - before);
        Tally.expect(0);
        return Workloads.perTask(kept, tasks);
    }

    private static void scheduleThenCancel(ScheduledExecutorService timers, int first, int end) {
        IntStream.range(first, end)
                .mapToObj(number -> scheduleFarOff(timers, number))
                .toList()
                .forEach(Timers::cancel);
    }

    private static void cancel(Future<?> timer) {
        Workloads.check(timer.cancel(false), "a timer was not cancelled");
    }

    private static long liveBytes() {
        System.gc();
        return ManagementFactory.getMemoryPoolMXBeans().stream()
                .filter(pool -> pool.getType() == MemoryType.HEAP)
                .mapToLong(pool -> pool.getCollectionUsage().getUsed())
                .sum();
    }

    static String wakeUps(ScheduledExecutorService timers, long nanos, int tasks)
            throws IOException {
        for (int number = 0; number < tasks; number++) {
            scheduleFarOff(timers, number);
        }
        Workloads.pause(SETTLE_NANOS);
        long before = switchesOfWorkers();
        Workloads.pause(nanos);
        long switches = switchesOfWorkers() - before;
        Tally.expect(0);
        return Long.toString(switches);
    }

    /** The JVM's own threads wake regularly, and are no part of the scheduler. */
    private static long switchesOfWorkers() throws IOException {
        long total = 0;
        try (var threads = Files.newDirectoryStream(Path.of("/proc/self/task"))) {
            for (Path thread : threads) {
                String status;
                try {
                    status = Files.readString(thread.resolve("status"));
                } catch (IOException compilerThreadHasGone) {
                    continue;
                }
                if (status.startsWith("Name:\t" + Tally.Worker.NAME + "\n")) {
                    total += status.lines()
                            .filter(line -> line.contains("ctxt_switches:"))
                            .mapToLong(line -> Long.parseLong(line.split(":")[1].strip()))
                            .sum();
                }
            }
        }
        Workloads.check(total > 0, "no worker has ever slept");
        return total;
    }
}
