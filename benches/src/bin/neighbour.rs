//! Keeps two threads for each CPU busy until its input closes, for `compare --adaptive`.

use std::{hint, io, thread};

fn main() -> io::Result<()> {
    for _ in 0..2 * thread::available_parallelism()?.get() {
        thread::spawn(|| {
            loop {
                hint::black_box(());
            }
        });
    }
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}
