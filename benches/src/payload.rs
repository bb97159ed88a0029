//! What a task captures. `java/Payload.java` is the same for the JDK.

use crate::tally::record;

const WORDS: usize = 8;

/// 64 bytes, about what a `String`, an `Arc` and a few numbers come to.
///
/// Every word holds the task's number and every word is read, so none can be optimised away.
pub(crate) struct Payload([u64; WORDS]);

impl Payload {
    pub fn new(number: u64) -> Self {
        Self([number; WORDS])
    }

    /// Notes that its task ran, and returns the task's number.
    pub fn record(self) -> u64 {
        let number = self.number();
        record(number);
        number
    }

    /// The task's number, for a task whose continuation does the recording.
    pub fn number(self) -> u64 {
        self.0.iter().sum::<u64>() / WORDS as u64
    }
}

/// The usual task: it captures 64 bytes.
pub(crate) fn task(number: u64) -> impl FnOnce() + Send + 'static {
    let payload = Payload::new(number);
    move || {
        payload.record();
    }
}

/// As [`task`], and it returns its number.
pub(crate) fn echo(number: u64) -> impl FnOnce() -> u64 + Send + 'static {
    let payload = Payload::new(number);
    move || payload.record()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A closure that names one field of a value captures only that field.
    #[test]
    fn the_closures_capture_what_the_report_says() {
        assert_eq!(size_of_val(&task(1)), 64);
        assert_eq!(size_of_val(&echo(1)), 64);
    }
}
