//! The lanes and stages that will pass jobs to an executor later, and so must hear of its shutdown.

use std::sync::{Arc, Weak};

use slab::Slab;
use workcrew_sync::{BackoffMutex, drop_contained};

use crate::Job;
use crate::raw::Task;
use crate::wait::Kept;

/// A list this small is not worth shrinking.
const SMALL: usize = 1024;

/// Something that keeps jobs for an executor, as that executor sees it.
pub trait Child: Send + Sync {
    /// The parent is about to refuse outsiders, so this is the last chance for a hold on it. Returns
    /// whether a stage has taken one.
    fn take_holds(self: Arc<Self>) -> bool;

    /// The parent has shut down.
    fn shut_down(&self) {}

    /// The parent is stopping. Returns the jobs that have not been passed to it.
    fn stop(&self) -> Vec<Job>;

    /// Some of the tasks that must end before this lets the parent be idle.
    fn tasks(&self, kept: &mut Kept) -> Vec<Task>;
}

/// An executor's children, none of which it keeps alive.
#[derive(Debug, Default)]
pub struct Children(BackoffMutex<List>);

#[derive(Debug, Default)]
struct List {
    /// Each with its number, by which they are told in the order that they came.
    children: Slab<(u64, Weak<dyn Child>)>,
    added: u64,
}

/// What a child is removed by. Afterwards it may be another child's.
#[derive(Clone, Copy, Debug)]
pub struct ChildKey(usize);

impl Children {
    /// Adds a child, which must [remove](Self::remove) itself in the end.
    pub fn add(&self, child: Weak<dyn Child>) -> ChildKey {
        let mut list = self.0.lock();
        list.added += 1;
        let child = (list.added, child);
        ChildKey(list.children.insert(child))
    }

    /// Removes a child, once.
    pub fn remove(&self, key: ChildKey) {
        let children = &mut self.0.lock().children;
        children.remove(key.0);
        // Shrinking visits every slot, so it is tried only each time that half of them have gone.
        if children.capacity() > SMALL.max(children.len() * 4)
            && (children.len() + 1).is_power_of_two()
        {
            children.shrink_to_fit();
        }
    }

    fn live(&self) -> Vec<Arc<dyn Child>> {
        let mut children: Vec<_> = self
            .0
            .lock()
            .children
            .iter()
            .map(|it| it.1.clone())
            .collect();
        children.sort_unstable_by_key(|&(number, _)| number);
        children.iter().filter_map(|it| it.1.upgrade()).collect()
    }

    fn for_each(&self, mut action: impl FnMut(&Arc<dyn Child>)) {
        for child in self.live() {
            action(&child);
            drop_contained(child);
        }
    }

    /// As [`Child::take_holds`], for each.
    pub fn take_holds(&self) -> bool {
        let mut has_any = false;
        self.for_each(|child| has_any |= child.clone().take_holds());
        has_any
    }

    /// Call before the executor begins to refuse outsiders. The stages whose earlier ones are under
    /// way then count as accepted.
    pub fn accept_stages(&self) {
        if self.take_holds() {
            crate::handle::release_stalled_stages();
        }
    }

    /// Tells each that the executor has shut down.
    pub fn shut_down(&self) {
        self.for_each(|child| child.shut_down());
    }

    /// Stops each, and returns their waiting jobs.
    pub fn stop(&self) -> Vec<Job> {
        let mut jobs = Vec::new();
        self.for_each(|child| jobs.extend(child.stop()));
        jobs
    }

    /// As [`Child::tasks`], for all.
    pub fn tasks(&self, kept: &mut Kept) -> Vec<Task> {
        let live = self.live();
        let tasks = live.iter().flat_map(|child| child.tasks(kept)).collect();
        kept.push(Box::new(live));
        tasks
    }
}
