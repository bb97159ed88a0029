import java.util.concurrent.Callable;

/**
 * A task that captures 64 bytes, as in {@code src/payload.rs}. It is the one object that a lambda
 * over eight {@code long} values would be.
 */
class Payload implements Runnable, Callable<Long> {
    private final long a, b, c, d, e, f, g, h;

    Payload(long number) {
        a = b = c = d = e = f = g = h = number;
    }

    private long record() {
        long number = (a + b + c + d + e + f + g + h) / 8;
        Tally.record(number);
        return number;
    }

    @Override
    public void run() {
        record();
    }

    @Override
    public Long call() {
        return record();
    }

    /** A task with three of its eight words in an array, as Rust's has them in a {@code Vec}. */
    static Runnable owning(long number) {
        long a = number, b = number, c = number, d = number, e = number;
        long[] owned = {number, number, number};
        return () -> Tally.record((a + b + c + d + e + owned[0] + owned[1] + owned[2]) / 8);
    }
}
