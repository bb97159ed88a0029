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
}
