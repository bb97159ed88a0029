import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.PriorityBlockingQueue;
import java.util.concurrent.RejectedExecutionException;
import java.util.concurrent.RejectedExecutionHandler;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.function.Consumer;
import java.util.stream.Collectors;

/**
 * Performs scripts from standard input on the JDK's ThreadPoolExecutor, and prints each step with
 * the state in which the pool comes to rest. src/transcript.rs describes the output.
 */
public final class Referee {
    private static final Thread SCRIPT_THREAD = Thread.currentThread();
    private static final long PATIENCE_NANOS = TimeUnit.SECONDS.toNanos(30);
    private static final String RUNNING = "RS";
    private static final String LIVE = "RSW";

    private final List<Task> tasks = new ArrayList<>();
    private final List<Integer> returned = new ArrayList<>();
    private final List<Thread> threads = new CopyOnWriteArrayList<>();
    private final ThreadPoolExecutor pool;

    public static void main(String[] args) throws Exception {
        System.out.println("# JDK " + Runtime.version());
        Referee referee = null;
        for (String line : new BufferedReader(new InputStreamReader(System.in)).lines().toList()) {
            String[] words = line.split(" ");
            if (words[0].equals("pool")) {
                if (referee != null) {
                    referee.dismiss();
                }
                referee = new Referee(words);
                System.out.println(line);
            } else {
                referee.perform(words);
                await("rest after " + line, referee::isAtRest);
                System.out.println(String.format("%-12s | %s", line, referee.answer()).strip());
            }
        }
    }

    /** Builds the pool of a line {@code pool CORE MAX TIMEOUT QUEUE CAPACITY POLICY GROWTH}. */
    private Referee(String[] words) {
        int core = Integer.parseInt(words[1]);
        int max = Integer.parseInt(words[2]);
        pool = new ThreadPoolExecutor(
                core, max, 1, TimeUnit.HOURS, queue(words[4], words[5]), this::newThread, policy(words[6]));
        pool.allowCoreThreadTimeOut(words[3].equals("all"));
    }

    private static BlockingQueue<Runnable> queue(String kind, String capacity) {
        int limit = capacity.equals("unbounded") ? Integer.MAX_VALUE : Integer.parseInt(capacity);
        Comparator<Runnable> byUrgency = Comparator.comparingInt(job -> -((Job) job).task.priority);
        return switch (kind) {
            case "Array" -> new ArrayBlockingQueue<>(limit);
            case "Linked" -> new LinkedBlockingQueue<>(limit);
            case "Synchronous" -> new SynchronousQueue<>();
            case "Priority" -> new PriorityBlockingQueue<>(1, byUrgency.thenComparingInt(job -> ((Job) job).task.id));
            default -> throw new IllegalArgumentException(kind);
        };
    }

    /** The JDK's own policy, wrapped to note which tasks it lets fall. */
    private static RejectedExecutionHandler policy(String name) {
        RejectedExecutionHandler policy = switch (name) {
            case "Abort" -> new ThreadPoolExecutor.AbortPolicy();
            case "CallerRuns" -> new ThreadPoolExecutor.CallerRunsPolicy();
            case "Discard" -> new ThreadPoolExecutor.DiscardPolicy();
            case "DiscardOldest" -> new ThreadPoolExecutor.DiscardOldestPolicy();
            default -> throw new IllegalArgumentException(name);
        };
        // A policy is asked only when every worker is held or leaving, so the queue stands still.
        return (job, pool) -> {
            List<Runnable> before = new ArrayList<>(pool.getQueue());
            policy.rejectedExecution(job, pool);
            before.removeAll(pool.getQueue());
            before.forEach(evicted -> ((Job) evicted).task.state = 'E');
            Task task = ((Job) job).task;
            if (task.state == 'W' && !pool.getQueue().contains(job)) {
                task.state = 'd';
            }
        };
    }

    private Thread newThread(Runnable work) {
        Thread thread = new Thread(work);
        thread.setDaemon(true);
        threads.add(thread);
        return thread;
    }

    private void perform(String[] words) {
        int argument = words.length > 1 ? Integer.parseInt(words[1]) : 0;
        switch (words[0]) {
            case "submit" -> submit(argument);
            case "finish" -> withTask(argument, RUNNING, task -> task.release('D'));
            case "panic" -> withTask(argument, RUNNING, task -> task.release('P'));
            case "cancel" -> withTask(argument, LIVE, this::cancel);
            case "resize" -> resize(argument, Integer.parseInt(words[2]));
            case "prestart" -> pool.prestartAllCoreThreads();
            case "idle" -> outlastKeepAlive();
            case "shutdown" -> pool.shutdown();
            case "shutdown-now" -> pool.shutdownNow().forEach(job -> takeBack(((Job) job).task));
            default -> throw new IllegalArgumentException(words[0]);
        }
    }

    private void submit(int priority) {
        Task task = new Task(tasks.size(), priority);
        tasks.add(task);
        try {
            pool.execute(task.job);
        } catch (RejectedExecutionException refused) {
            task.state = 'r';
        }
    }

    private void withTask(int nth, String states, Consumer<Task> action) {
        List<Task> qualified = tasksIn(states);
        if (!qualified.isEmpty()) {
            action.accept(qualified.get(nth % qualified.size()));
        }
    }

    private void cancel(Task task) {
        task.job.cancel(true);
        if (pool.remove(task.job)) {
            task.state = 'C';
        }
    }

    private void resize(int core, int max) {
        if (max >= pool.getCorePoolSize()) {
            pool.setMaximumPoolSize(max);
            pool.setCorePoolSize(core);
        } else {
            pool.setCorePoolSize(core);
            pool.setMaximumPoolSize(max);
        }
    }

    private void outlastKeepAlive() {
        pool.setKeepAliveTime(1, TimeUnit.MICROSECONDS);
        // A worker that may stay waits with no time-out.
        await("idle threads leave", () -> isAtRest() && !anyThread(Thread.State.TIMED_WAITING) && hasNoSpareThread());
        pool.setKeepAliveTime(1, TimeUnit.HOURS);
    }

    private boolean hasNoSpareThread() {
        int core = pool.allowsCoreThreadTimeOut() ? 0 : pool.getCorePoolSize();
        return pool.getPoolSize() <= Math.max(core, tasksIn(RUNNING).size());
    }

    private void takeBack(Task task) {
        task.state = 'E';
        returned.add(task.id);
    }

    /**
     * Whether no thread has anything left to do. A thread that has been woken still reads as waiting
     * until it runs, so the counts must agree as well.
     */
    private boolean isAtRest() {
        int running = tasksIn(RUNNING).size();
        int waiting = tasksIn("W").size();
        int size = pool.getPoolSize();
        boolean allBusy = size == running;
        threads.removeIf(thread -> thread.getState() == Thread.State.TERMINATED);
        return pool.getActiveCount() == running
                && pool.getQueue().size() == waiting
                && (waiting == 0 || allBusy)
                && (allBusy || (size <= pool.getMaximumPoolSize() && !pool.isShutdown()))
                && (running > 0 || pool.isTerminated() == pool.isShutdown())
                && threads.stream().filter(Thread::isAlive).count() == size
                && threads.stream().noneMatch(Thread::isInterrupted)
                && !anyThread(Thread.State.RUNNABLE)
                && !anyThread(Thread.State.BLOCKED);
    }

    private boolean anyThread(Thread.State state) {
        return threads.stream().anyMatch(thread -> thread.getState() == state);
    }

    private List<Task> tasksIn(String states) {
        return tasks.stream().filter(task -> states.indexOf(task.state) >= 0).toList();
    }

    private String answer() {
        return "threads " + pool.getPoolSize() + " most " + pool.getLargestPoolSize() + " | "
                + tasks.stream().map(task -> String.valueOf(task.state)).collect(Collectors.joining())
                + (returned.isEmpty() ? "" : " returned " + returned)
                + (pool.isTerminated() ? " terminated" : "");
    }

    private void dismiss() {
        pool.shutdown();
        tasks.forEach(task -> task.gate.countDown());
        await("termination", pool::isTerminated);
    }

    private static void await(String what, BooleanSupplier condition) {
        long start = System.nanoTime();
        while (!condition.getAsBoolean()) {
            if (System.nanoTime() - start > PATIENCE_NANOS) {
                throw new IllegalStateException("never happened: " + what);
            }
            LockSupport.parkNanos(20_000);
        }
    }

    /** What the pool sees of a task. */
    private static final class Job extends FutureTask<Void> {
        final Task task;

        Job(Task task) {
            super(task::run, null);
            this.task = task;
        }
    }

    /** Holds its worker until it is released, and only notes an interrupt. */
    private static final class Task {
        final int id;
        final int priority;
        final Job job = new Job(this);
        final CountDownLatch gate = new CountDownLatch(1);
        volatile char state = 'W';
        volatile char ending = 'D';

        Task(int id, int priority) {
            this.id = id;
            this.priority = priority;
        }

        void run() {
            if (Thread.currentThread() == SCRIPT_THREAD) {
                state = 'l';
                return;
            }
            state = 'R';
            while (gate.getCount() > 0) {
                try {
                    gate.await();
                } catch (InterruptedException signal) {
                    state = 'S';
                }
            }
            state = ending;
            if (ending == 'P') {
                throw new IllegalStateException("scripted");
            }
        }

        void release(char ending) {
            this.ending = ending;
            gate.countDown();
            await("the task ends", () -> state == ending);
        }
    }
}
