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
        record_words(self.0.iter())
    }

    /// The task's number, for a task whose continuation does the recording.
    pub fn number(self) -> u64 {
        number_in(self.0.iter())
    }
}

fn number_in<'a>(words: impl Iterator<Item = &'a u64>) -> u64 {
    words.sum::<u64>() / WORDS as u64
}

fn record_words<'a>(words: impl Iterator<Item = &'a u64>) -> u64 {
    let number = number_in(words);
    record(number);
    number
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

/// A task of the same size, part of which is a `Vec` that the worker has to free.
pub(crate) fn owning_task(number: u64) -> impl FnOnce() + Send + 'static {
    let (words, owned) = ([number; WORDS - 3], vec![number; 3]);
    move || {
        record_words(words.iter().chain(&owned));
    }
}

/// A task of one word, which workcrew keeps in the queue's own slot.
pub(crate) fn inline_task(number: u64) -> impl FnOnce() + Send + 'static {
    move || record(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A closure that names one field of a value captures only that field.
    #[test]
    fn the_closures_capture_what_the_report_says() {
        assert_eq!(size_of_val(&task(1)), 64);
        assert_eq!(size_of_val(&echo(1)), 64);
        assert_eq!(size_of_val(&owning_task(1)), 40 + size_of::<Vec<u64>>());
        assert_eq!(size_of_val(&inline_task(1)), 8);
    }
}
