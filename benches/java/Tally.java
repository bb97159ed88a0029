import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.ForkJoinWorkerThread;
import java.util.concurrent.locks.LockSupport;

/** Proof that every task ran, kept per thread, as in {@code src/tally.rs}. */
final class Tally {
    // A counter is two cells in the middle of an array, whose other cells are padding.
    private static final int TASKS = 16, SUM = 17, CELLS = 34;
    private static final VarHandle CELL = MethodHandles.arrayElementVarHandle(long[].class);
    private static final long POLL_NANOS = 200_000, PATIENCE_NANOS = 60_000_000_000L;

    private static final Queue<long[]> COUNTERS = new ConcurrentLinkedQueue<>();
    /** A ForkJoinPool may run a task on the thread that joins it, which is the main thread. */
    private static final long[] MAIN = newCounter();

    /** Holds its counter in a field, which is quicker to reach than a ThreadLocal. */
    static final class Worker extends Thread {
        final long[] counter = newCounter();

        Worker(Runnable work) {
            super(work);
        }
    }

    static final class ForkJoinWorker extends ForkJoinWorkerThread {
        final long[] counter = newCounter();

        ForkJoinWorker(ForkJoinPool pool) {
            super(pool);
        }
    }

    private static long[] newCounter() {
        long[] counter = new long[CELLS];
        COUNTERS.add(counter);
        return counter;
    }

    static void record(long number) {
        Thread thread = Thread.currentThread();
        long[] counter = thread instanceof Worker worker ? worker.counter
                : thread instanceof ForkJoinWorker forkJoin ? forkJoin.counter
                : MAIN;
        counter[SUM] += number;
        CELL.setRelease(counter, TASKS, counter[TASKS] + 1);
    }

    /** Drops the counters of earlier pools. */
    static void forgetWorkers() {
        COUNTERS.removeIf(counter -> counter != MAIN);
    }

    /** Waits until exactly the tasks numbered below {@code tasks} have run, then counts afresh. */
    static void expect(long tasks) {
        long start = System.nanoTime();
        while (total(TASKS) < tasks && System.nanoTime() - start < PATIENCE_NANOS) {
            LockSupport.parkNanos(POLL_NANOS);
        }
        if (total(TASKS) != tasks || total(SUM) != tasks * (tasks - 1) / 2) {
            throw new IllegalStateException("wrong tasks ran: " + total(TASKS) + " for " + tasks);
        }
        for (long[] counter : COUNTERS) {
            counter[TASKS] = counter[SUM] = 0;
        }
    }

    private static long total(int cell) {
        long total = 0;
        for (long[] counter : COUNTERS) {
            total += (long) CELL.getAcquire(counter, cell);
        }
        return total;
    }
}
