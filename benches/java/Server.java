import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.RejectedExecutionHandler;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/**
 * The JDK's side of the comparison. It prints its version, then answers each line of the form
 * {@code pool workers capacity load amount tasks} with that run's figures.
 */
public final class Server {
    public static void main(String[] arguments) throws Exception {
        // Pool threads would keep a failed JVM alive, and the harness waiting.
        Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> {
            failure.printStackTrace();
            System.exit(1);
        });
        System.out.println(Runtime.version());
        var requests = new BufferedReader(new InputStreamReader(System.in));
        for (String request; (request = requests.readLine()) != null; ) {
            String figures = answer(request.split(" "));
            System.gc();
            System.out.println(figures);
        }
    }

    private static String answer(String[] words) throws Exception {
        int workers = Integer.parseInt(words[1]);
        Tally.forgetWorkers();
        ExecutorService pool = build(words[0], workers, Integer.parseInt(words[2]));
        Workloads.startWorkers(pool, workers);
        String figures = run(pool, words[3], Integer.parseInt(words[4]), Integer.parseInt(words[5]));
        pool.shutdownNow();
        if (!pool.awaitTermination(1, TimeUnit.MINUTES)) {
            throw new IllegalStateException("the pool did not stop");
        }
        return figures;
    }

    private static ExecutorService build(String kind, int workers, int capacity) {
        return switch (kind) {
            case "fixed" -> Executors.newFixedThreadPool(workers, Tally.Worker::new);
            case "linked" -> blocking(workers, new LinkedBlockingQueue<>(capacity));
            case "cached" -> Executors.newCachedThreadPool(Tally.Worker::new);
            case "fork-join" -> new ForkJoinPool(workers, Tally.ForkJoinWorker::new, null, false);
            case "scheduled" -> {
                var scheduler = new ScheduledThreadPoolExecutor(workers, Tally.Worker::new);
                scheduler.setRemoveOnCancelPolicy(true);
                yield scheduler;
            }
            default -> throw new IllegalArgumentException("no such pool: " + kind);
        };
    }

    private static ExecutorService blocking(int workers, BlockingQueue<Runnable> queue) {
        RejectedExecutionHandler waitForRoom = (task, pool) -> {
            try {
                queue.put(task);
            } catch (InterruptedException interrupted) {
                throw new RejectedExecutionException(interrupted);
            }
        };
        return new ThreadPoolExecutor(
                workers, workers, 0, TimeUnit.SECONDS, queue, Tally.Worker::new, waitForRoom);
    }

    private static ScheduledExecutorService timers(ExecutorService pool) {
        return (ScheduledExecutorService) pool;
    }

    private static String run(ExecutorService pool, String load, int amount, int tasks)
            throws Exception {
        return switch (load) {
            case "flood" -> Workloads.tiny(pool, amount, tasks);
            case "compute" -> Workloads.compute(pool, amount, tasks);
            case "batch" -> Workloads.batches(pool, amount, tasks);
            case "tree" -> Workloads.tree((ForkJoinPool) pool, tasks);
            case "trickle" -> Workloads.trickle(pool, tasks);
            case "start-delay" -> Workloads.startDelay(pool, tasks);
            case "schedule-cancel" -> Timers.scheduleCancel(timers(pool), amount, tasks);
            case "lateness" -> Timers.lateness(timers(pool), tasks);
            default -> throw new IllegalArgumentException("no such workload: " + load);
        };
    }
}
