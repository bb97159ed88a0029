import static java.util.concurrent.TimeUnit.MICROSECONDS;

import java.util.concurrent.Future;
import java.util.concurrent.ScheduledExecutorService;

/** The workloads of {@code src/timers.rs}, step for step. */
final class Timers {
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

    private static void cancel(Future<?> timer) {
        Workloads.check(timer.cancel(false), "a timer was not cancelled");
    }
}
