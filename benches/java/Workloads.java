import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.Future;
import java.util.concurrent.Phaser;
import java.util.concurrent.RecursiveAction;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntConsumer;

/** The workloads of {@code src/workloads.rs}, step for step. */
final class Workloads {
    private static final long GAP_NANOS = 1_000_000;

    static void startWorkers(ExecutorService pool, int workers) {
        var release = new Semaphore(0);
        for (int i = 0; i < workers; i++) {
            int number = i;
            pool.execute(() -> {
                Tally.record(number);
                release.acquireUninterruptibly();
            });
        }
        Tally.expect(workers);
        release.release(workers);
        pause(5_000_000 + 50_000L * workers);
    }

    static String tiny(ExecutorService pool, int submitters, int tasks) throws Exception {
        return flood(submitters, tasks, number -> pool.execute(new Payload(number)));
    }

    static String compute(ExecutorService pool, long nanos, int tasks) throws Exception {
        return flood(1, tasks, number -> pool.execute(new Payload(number) {
            @Override
            public void run() {
                long start = System.nanoTime();
                while (System.nanoTime() - start < nanos) {}
                super.run();
            }
        }));
    }

    private static String flood(int submitters, int tasks, IntConsumer execute) throws Exception {
        var ready = new Phaser(submitters);
        var starts = new long[submitters];
        var threads = new Thread[submitters];
        for (int i = 0; i < submitters; i++) {
            int index = i;
            threads[i] = new Thread(() -> {
                ready.arriveAndAwaitAdvance();
                starts[index] = System.nanoTime();
                int end = (index + 1) * tasks / submitters;
                for (int number = index * tasks / submitters; number < end; number++) {
                    execute.accept(number);
                }
            });
            threads[i].start();
        }
        for (Thread thread : threads) {
            thread.join();
        }
        return finish(Arrays.stream(starts).min().orElseThrow(), tasks);
    }

    static String batches(ExecutorService pool, int size, int tasks) throws Exception {
        var futures = new ArrayList<Future<Long>>(size);
        long start = System.nanoTime();
        for (int first = 0; first < tasks; first += size) {
            int end = Math.min(tasks, first + size);
            for (int number = first; number < end; number++) {
                futures.add(pool.submit((Callable<Long>) new Payload(number)));
            }
            for (int number = first; number < end; number++) {
                check(futures.get(number - first).get() == number, "a wrong result");
            }
            futures.clear();
        }
        return finish(start, tasks);
    }

    /** It holds its 64 bytes itself, which spares it a second object. */
    private static final class Node extends RecursiveAction {
        private final long a, b, c, d, e, f, g, h;
        private final int nodes;

        Node(long number, int nodes) {
            a = b = c = d = e = f = g = h = number;
            this.nodes = nodes;
        }

        @Override
        protected void compute() {
            long number = (a + b + c + d + e + f + g + h) / 8;
            Tally.record(number);
            for (long child = 2 * number + 1; child < Math.min(nodes, 2 * number + 3); child++) {
                new Node(child, nodes).fork();
            }
        }
    }

    static String tree(ForkJoinPool pool, int nodes) {
        long start = System.nanoTime();
        pool.execute(new Node(0, nodes));
        return finish(start, nodes);
    }

    private static void sparsely(int tasks, IntConsumer execute) {
        for (int number = 0; number < tasks; number++) {
            execute.accept(number);
            pause(GAP_NANOS);
        }
        Tally.expect(tasks);
    }

    static String trickle(ExecutorService pool, int tasks) {
        long start = cpuNanos();
        sparsely(tasks, number -> pool.execute(new Payload(number)));
        return perTask(cpuNanos() - start, tasks);
    }

    /** Summed over threads, because the JVM reports the process's CPU time only in coarse ticks. */
    private static long cpuNanos() {
        var threads = ManagementFactory.getThreadMXBean();
        long total = 0;
        for (long id : threads.getAllThreadIds()) {
            total += Math.max(0, threads.getThreadCpuTime(id));
        }
        return total;
    }

    static String startDelay(ExecutorService pool, int tasks) {
        var delays = new long[tasks];
        sparsely(tasks, number -> pool.execute(noteDelay(delays, number, System.nanoTime())));
        return percentiles(delays);
    }

    static Runnable noteDelay(long[] delays, int number, long due) {
        return new Payload(number) {
            @Override
            public void run() {
                delays[number] = System.nanoTime() - due;
                super.run();
            }
        };
    }

    static String percentiles(long[] delays) {
        Arrays.sort(delays);
        check(delays[0] >= 0, "a task ran early");
        return quantile(delays, 0.5) + " " + quantile(delays, 0.99);
    }

    private static double quantile(long[] sorted, double fraction) {
        double rank = fraction * (sorted.length - 1);
        long below = sorted[(int) rank], above = sorted[(int) Math.ceil(rank)];
        return below + (above - below) * (rank % 1);
    }

    private static String finish(long start, int tasks) {
        Tally.expect(tasks);
        return perTask(System.nanoTime() - start, tasks);
    }

    static String perTask(long nanos, int tasks) {
        return Double.toString((double) nanos / tasks);
    }

    /** Sleeps for the whole time: a park alone may end early. */
    static void pause(long nanos) {
        long end = System.nanoTime() + nanos;
        for (long left = nanos; left > 0; left = end - System.nanoTime()) {
            LockSupport.parkNanos(left);
        }
    }

    static void check(boolean holds, String otherwise) {
        if (!holds) {
            throw new IllegalStateException(otherwise);
        }
    }
}
