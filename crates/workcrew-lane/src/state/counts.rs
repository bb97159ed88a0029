//! A shard's counts, and the steps that change them together with a key's own.

use super::queue::Waiting;
use super::{Entry, Id, Queue, Released, Stage, TaskId};

/// The tasks of all of a shard's keys.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Counts {
    /// The tasks that have yet to settle.
    pub(crate) tasks: u32,
    /// The tasks that are waiting or delayed.
    pub(crate) kept: u32,
    /// The tasks that have ever been kept, and have not ended. While there are any, the lane has a
    /// hold on its parent.
    pub(crate) held: u32,
    /// The tasks that have a permit and have not started.
    pub(crate) released: u32,
    /// The permits that are out.
    pub(super) permits: u32,
    pub(crate) running: Vec<TaskId>,
    /// The accepted tasks, but for those that the parent had yet to take when the lock was released.
    pub(crate) accepted: u64,
    /// The tasks that have ended in each way.
    pub(crate) ended: [u64; 5],
}

impl Counts {
    /// Takes out the closure that is first in order.
    #[inline(always)]
    pub(super) fn take_closure<K>(&mut self, queue: &mut Queue<K>) -> Option<Entry> {
        queue.shrink();
        let Waiting::Closure(job, number) = queue.in_order.pop_front()? else {
            unreachable!("the caller has looked");
        };
        queue.waiting -= 1;
        self.kept -= 1;
        let mut entry = queue.new_entry(job, number);
        entry.is_held = true;
        Some(entry)
    }

    #[inline(always)]
    pub(super) fn give_permit<K>(
        &mut self,
        id: Id,
        queue: &mut Queue<K>,
        entry: Entry,
    ) -> Released {
        let (id, is_bare) = (entry.id(id), entry.is_bare());
        let stage = Stage::Released;
        queue.add_holder(|| Entry { stage, ..entry });
        queue.released += 1;
        queue.permits += 1;
        self.released += 1;
        self.permits += 1;
        Released { id, is_bare }
    }

    #[inline(always)]
    pub(super) fn start<K>(&mut self, id: TaskId, queue: &mut Queue<K>) {
        queue.released -= 1;
        queue.running += 1;
        self.released -= 1;
        self.running.push(id);
    }

    #[inline(always)]
    pub(super) fn stop<K>(&mut self, id: TaskId, queue: &mut Queue<K>) {
        queue.running -= 1;
        // There is one for each thread, and one more for each that is run in place, which is last.
        let place = self.running.iter().rposition(|&it| it == id);
        place.map(|place| self.running.swap_remove(place));
    }
}
