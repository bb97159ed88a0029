//! Whether a submission fits, and the submitters that wait until it does.
//!
//! Each key has a line of its own, so that a hot key holds up no other. A grant counts as a task of
//! its key until it is used.

use std::task::Waker;
use std::time::Duration;

use workcrew_core::__private::{Line, Servers, WaitBound};
use workcrew_task::__private::{Blocker, Obstacle, Permits, Submitter};

use super::{Id, Key, Queue, State, TaskId};

/// What becomes of a submission.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Route {
    /// There is a permit for it, so it goes to the lane's parent.
    Through,
    /// It stays in the lane for now.
    Wait,
    Full,
}

/// What bounds a lane's tasks. `usize::MAX` stands for no bound.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capacity {
    /// A lane's own bound is on the tasks that have not started, beyond as many as the parent could
    /// run. An inherited one is only on those that wait for a permit.
    pub(crate) is_own: bool,
    pub(crate) total: usize,
    pub(crate) per_key: usize,
    /// The bound in time on each key's tasks.
    pub(crate) target_wait: Option<Duration>,
    /// How many tasks the parent could run at once.
    pub(crate) parallelism: usize,
}

/// One key's bound in time.
pub(super) struct Timed {
    bound: WaitBound,
    /// The key's released tasks beyond this many count as waiting.
    seats: usize,
}

impl<K> Queue<K> {
    fn timed(&mut self) -> Option<&mut Timed> {
        self.rare.as_mut()?.timed.as_deref_mut()
    }

    pub(super) fn note_run(&mut self, time: Duration) {
        if let Some(timed) = self.timed() {
            timed.bound.ran(time);
        }
    }

    #[inline(always)]
    fn granted(&self) -> usize {
        self.rare.as_ref().map_or(0, |rare| rare.line.granted())
    }

    fn backlog(&self, seats: usize) -> usize {
        self.waiting as usize + (self.permits as usize).saturating_sub(seats)
    }
}

/// The bound that a submission runs into.
#[derive(Clone, Copy, PartialEq)]
enum Full {
    Key,
    Lane,
}

/// What counts against one of a lane's own capacities.
struct Fill {
    permits: usize,
    /// The tasks that take a place: those that are kept, and any beyond as many as could be running.
    placed: usize,
    granted: usize,
    places: usize,
}

impl<K: Key> State<K> {
    #[inline(always)]
    pub(crate) fn route(&mut self, id: Id, is_delayed: bool, capacity: Option<&Capacity>) -> Route {
        let queue = &self.queues[id];
        let has_permit = !is_delayed && self.has_spare_permit(queue);
        let passes = has_permit && !queue.is_delivering;
        if let Some(capacity) = capacity {
            capacity
                .target_wait
                .inspect(|&target| self.follow_target(id, target, capacity));
            if self.full(id, has_permit, is_delayed, capacity).is_some() {
                if let Some(timed) = self.queues[id].timed() {
                    timed.bound.refused(self.clock.now());
                }
                return Route::Full;
            }
        }
        if passes { Route::Through } else { Route::Wait }
    }

    /// Gives the key a bound in time, or a new target for it. Where the bound is inherited, the
    /// parent judges the tasks that it has been given.
    #[inline(never)]
    fn follow_target(&mut self, queue: Id, target: Duration, capacity: &Capacity) {
        self.has_wait_bounds = true;
        let timed = self.queues[queue].rare_mut().timed.get_or_insert_with(|| {
            let bound = WaitBound::new(target, self.clock.now());
            Box::new(Timed { bound, seats: 0 })
        });
        timed.bound.target = target;
        timed.seats = if capacity.is_own {
            capacity.parallelism
        } else {
            usize::MAX
        };
    }

    #[inline(never)]
    pub(super) fn observe_backlog(&mut self, queue: Id) {
        if self.queues.contains(queue)
            && let queue = &mut self.queues[queue]
            && let Some(seats) = queue.timed().map(|timed| timed.seats)
            && let (backlog, Some(timed)) = (queue.backlog(seats), queue.timed())
        {
            timed.bound.observe(backlog, self.clock.now());
        }
    }

    /// Whether a new task of the key would start within the target.
    #[inline(never)]
    fn is_in_time(&self, id: Id, has_permit: bool, capacity: &Capacity) -> bool {
        let (queue, granted, limits) = (&self.queues[id], self.queues[id].granted(), self.limits);
        let Some(timed) = queue.rare.as_ref().and_then(|rare| rare.timed.as_ref()) else {
            return true;
        };
        let servers = Servers {
            threads: capacity.parallelism.min(limits.per_key).min(limits.total),
            running: queue.running as usize,
            spacing: (limits.rate).map_or(Duration::ZERO, |it| it.period.div_f64(it.starts as f64)),
        };
        has_permit && queue.permits as usize + granted < timed.seats
            || queue.backlog(timed.seats) + granted < timed.bound.places(servers, self.clock.now())
    }

    #[inline(always)]
    fn has_spare_permit(&self, queue: &Queue<K>) -> bool {
        queue.waiting == 0
            && self.free_permits_of_key(queue) > queue.granted()
            && self.free_permits_in_all() > self.granted
            && !self.has_keys_in_line()
    }

    #[inline(always)]
    fn full(
        &self,
        id: Id,
        has_permit: bool,
        is_delayed: bool,
        capacity: &Capacity,
    ) -> Option<Full> {
        if capacity.target_wait.is_some()
            && !is_delayed
            && !self.is_in_time(id, has_permit, capacity)
        {
            return Some(Full::Key);
        }
        if !capacity.is_own {
            let queue = &self.queues[id];
            let is_full = queue.waiting as usize + queue.granted() >= capacity.per_key;
            return (is_full && !has_permit && !is_delayed).then_some(Full::Key);
        }
        let fits = |it: Fill| {
            has_permit && it.permits + it.granted < capacity.parallelism
                || it.placed + it.granted < it.places
        };
        [Full::Key, Full::Lane]
            .into_iter()
            .find(|&bound| !fits(self.fill(id, bound, capacity)))
    }

    #[inline(always)]
    fn fill(&self, id: Id, bound: Full, capacity: &Capacity) -> Fill {
        let (kept, permits, granted, places) = match bound {
            Full::Key => {
                let queue = &self.queues[id];
                (
                    queue.waiting + queue.delayed(),
                    queue.permits,
                    queue.granted(),
                    capacity.per_key,
                )
            }
            Full::Lane => (
                self.counts.kept,
                self.counts.permits,
                self.granted,
                capacity.total,
            ),
        };
        let permits = permits as usize;
        let placed = kept as usize + permits.saturating_sub(capacity.parallelism);
        Fill {
            permits,
            placed,
            granted,
            places,
        }
    }

    fn full_for(&self, id: Id, submitter: Submitter, capacity: Option<&Capacity>) -> Option<Full> {
        let has_permit = !submitter.is_delayed && self.has_spare_permit(&self.queues[id]);
        self.full(id, has_permit, submitter.is_delayed, capacity?)
    }

    /// How many tasks have no place. Under a bound in time alone, that is all which wait.
    fn excess(&self, id: Id, full: Full, capacity: &Capacity) -> usize {
        let Fill { placed, places, .. } = self.fill(id, full, capacity);
        placed.saturating_sub(if places == usize::MAX { 0 } else { places })
    }

    /// The task whose eviction makes room for one of the queue's, which is to have `number`.
    pub(crate) fn victim(&mut self, id: Id, capacity: &Capacity, number: u64) -> Option<TaskId> {
        // Released tasks take a place only beyond as many as could be running.
        let have_places = |permits: u32| capacity.is_own && permits as usize > capacity.parallelism;
        // A key's oldest is among its first two, but its least urgent can be any.
        let to_compare = if self.has_priorities { usize::MAX } else { 2 };
        let released = |permits| if have_places(permits) { to_compare } else { 0 };
        let victim = match self.full(id, false, false, capacity) {
            Some(Full::Key) => self.victim_of_key(id, released(self.queues[id].permits)),
            _ => self.victim_of_lane(released(self.counts.permits), number),
        };
        victim.inspect(|&it| self[it].is_spoken_for = true)
    }

    /// Changes the queue's line, and keeps the counts over all lines.
    pub(crate) fn edit_line<R>(&mut self, queue: Id, edit: impl FnOnce(&mut Line) -> R) -> R {
        let line = &mut self.queues[queue].rare_mut().line;
        if let Some(first) = line.first() {
            self.fronts.remove(&(first, queue));
        }
        self.granted -= line.granted();
        self.waiting_submitters -= line.waiting();
        let result = edit(line);
        self.granted += line.granted();
        self.waiting_submitters += line.waiting();
        self.fronts.extend(line.first().map(|first| (first, queue)));
        result
    }

    /// As `edit_line`, unless the queue has never had a line.
    #[inline]
    pub(crate) fn edit_any_line(
        &mut self,
        queue: Id,
        edit: impl FnOnce(&mut Line) -> Option<Waker>,
    ) -> Option<Waker> {
        self.queues[queue].rare.as_ref()?;
        self.edit_line(queue, edit)
    }

    /// Grants what has come free through a change to `changed`, to those that have waited longest.
    #[inline(never)]
    pub(super) fn grant_room(&mut self, changed: Id, capacity: Option<&Capacity>) {
        let first = |state: &Self| state.queues.get(changed)?.rare.as_ref()?.line.first();
        self.fronts
            .extend(first(self).map(|first| (first, changed)));
        while let Some(&(submitter, queue)) = self.fronts.first() {
            match self.full_for(queue, submitter, capacity) {
                None => self.grant(queue),
                Some(Full::Key) => _ = self.fronts.pop_first(),
                Some(Full::Lane) => break,
            }
        }
        // Even a full lane has room for a task that can run at once.
        while first(self).is_some_and(|it| self.full_for(changed, it, capacity).is_none()) {
            self.grant(changed);
        }
    }

    fn grant(&mut self, queue: Id) {
        let waker = self.edit_line(queue, Line::grant_next);
        self.leftovers().wakers.extend(waker);
        self.leftovers().granted_in.push(queue);
    }

    /// Takes every submitter out of line, to learn that the lane has closed.
    pub(crate) fn dismiss_submitters(&mut self) {
        if self.waiting_submitters > 0 {
            let in_line = |(_, queue): &(Id, &Queue<K>)| {
                queue.rare.as_ref().is_some_and(|it| it.line.waiting() > 0)
            };
            let queues: Vec<_> = self
                .queues
                .iter()
                .filter(in_line)
                .map(|(id, _)| id)
                .collect();
            for queue in queues {
                let wakers = self.edit_line(queue, Line::dismiss);
                self.leftovers().wakers.extend(wakers);
                self.forget_if_idle(queue);
            }
        }
    }

    /// What keeps the submitter waiting, if it is in the queue's line.
    pub(crate) fn blocker_of_submitter(
        &mut self,
        queue: Id,
        submitter: Submitter,
        capacity: Option<&Capacity>,
    ) -> Option<Blocker> {
        self.queues[queue]
            .rare
            .as_ref()
            .filter(|rare| rare.line.is_waiting(submitter))?;
        let Some((full, capacity)) = self.full_for(queue, submitter, capacity).zip(capacity) else {
            return Some(Blocker::NONE);
        };
        let of_key = Some(queue).filter(|_| full == Full::Key || self.only_queue.is_some());
        let excess = self.excess(queue, full, capacity) as u64;
        // A task that a timer releases may start at once, and so free its place.
        let waits_for_timer = match of_key {
            Some(queue) => {
                let is_timed = self.queues[queue].delayed() > 0 || self.next_start(queue).is_some();
                is_timed && (self.queues[queue].permits as usize) < self.limits.per_key
            }
            None => !self.timers.is_empty(),
        };
        Some(match waits_for_timer && self.free_permits_in_all() > 0 {
            true => Blocker::NONE,
            false => Blocker::Behind(Permits {
                holders: self.holders(of_key.filter(|_| self.free_permits_in_all() > 0)),
                obstacle: Obstacle::Capacity { excess },
                not_before: None,
            }),
        })
    }
}
