//! The options that a task is given when it is made.

use std::sync::Arc;
use std::time::Duration;

use workcrew_sync::Deadline;

use super::FirstLink;
use crate::CancelToken;
use crate::raw::Task;

/// A name given by the user. It is cheap to clone, as every hook call and dump does.
#[derive(Clone, Debug)]
pub enum Name {
    /// A literal.
    Static(&'static str),
    /// Any other text.
    Shared(Arc<str>),
}

impl Name {
    /// The text.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Static(name) => name,
            Self::Shared(name) => name,
        }
    }
}

/// What few tasks have. Those that do keep it in their own allocation.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Options {
    pub priority: i32,
    pub tag: u64,
    pub name: Option<Name>,
    pub start_by: Deadline,
    /// `Duration::MAX` if there is no limit.
    pub run_within: Duration,
}

/// What a task has in its own allocation besides its closure: options, a first link, or `()`.
pub(crate) trait Annex: Send + Sync + 'static {
    #[inline]
    fn options(&self) -> Option<&Options> {
        None
    }

    #[inline]
    fn first_link(&self) -> Option<&FirstLink> {
        None
    }
}

impl Annex for () {}

impl Annex for Options {
    #[inline]
    fn options(&self) -> Option<&Options> {
        Some(self)
    }
}

impl Annex for FirstLink {
    #[inline]
    fn first_link(&self) -> Option<&FirstLink> {
        Some(self)
    }
}

/// What a builder has been told.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) priority: i32,
    pub(crate) tag: u64,
    pub(crate) name: Option<Name>,
    pub(crate) start_within: Duration,
    pub(crate) run_within: Duration,
    pub(crate) parents: Vec<CancelToken>,
}

impl Default for Settings {
    #[inline]
    fn default() -> Self {
        Self {
            priority: 0,
            tag: 0,
            name: None,
            start_within: Duration::MAX,
            run_within: Duration::MAX,
            parents: Vec::new(),
        }
    }
}

impl Settings {
    /// Whether there is more than a priority, which a bare closure can carry.
    #[inline]
    pub(crate) fn needs_task(&self) -> bool {
        let Self {
            priority: _,
            tag,
            name,
            start_within,
            run_within,
            parents,
        } = self;
        let has_limit = *start_within != Duration::MAX || *run_within != Duration::MAX;
        has_limit || *tag != 0 || name.is_some() || !parents.is_empty()
    }

    /// The options for a task that is made now. It must then be [linked](Self::link_parents).
    #[inline]
    pub(crate) fn take_options(&mut self) -> Options {
        Options {
            priority: self.priority,
            tag: self.tag,
            name: self.name.take(),
            start_by: Deadline::after(self.start_within),
            run_within: self.run_within,
        }
    }

    #[inline]
    pub(crate) fn link_parents(&self, task: &Task) {
        self.parents.iter().for_each(|parent| parent.adopt(task));
    }
}

/// The methods that set a task's options. The builder needs a field `settings`.
macro_rules! task_options {
    () => {
        /// Sets the task's priority, which is 0 by default. Of the tasks that are ready and waiting,
        /// the highest starts first, so a steady supply of higher ones keeps a lower one waiting.
        ///
        /// It counts in every pool, and within each key of a lane. Where order is the promise, on
        /// `Executors::single` and under a limit of 1, it does not. A priority or custom queue
        /// decides for itself, and can read [`Job::priority`](crate::Job::priority).
        pub fn priority(mut self, priority: i32) -> Self {
            self.settings.priority = priority;
            self
        }

        /// Sets [`Job::tag`](crate::Job::tag): a number of your own, such as a tenant, for your
        /// queue, policy or hooks.
        pub fn tag(mut self, tag: u64) -> Self {
            self.settings.tag = tag;
            self
        }

        /// Names the task for hooks and dumps. Without a name it goes by its closure's path.
        pub fn name(mut self, name: impl Into<std::borrow::Cow<'static, str>>) -> Self {
            self.settings.name = Some(match name.into() {
                std::borrow::Cow::Borrowed(name) => $crate::job::Name::Static(name),
                std::borrow::Cow::Owned(name) => $crate::job::Name::Shared(name.into()),
            });
            self
        }

        /// Expires the task if it has not started this long after it was made. Whoever joins or
        /// awaits it gets [`TaskError::Expired`](crate::TaskError::Expired) at the deadline, and a
        /// bounded queue gets its place back then.
        pub fn start_within(mut self, timeout: std::time::Duration) -> Self {
            self.settings.start_within = timeout;
            self
        }

        /// Signals the task's token as [`TimedOut`](crate::CancelReason::TimedOut) this long after
        /// it starts. The handle still gives whatever the body returns.
        pub fn run_within(mut self, limit: std::time::Duration) -> Self {
            self.settings.run_within = limit;
            self
        }

        /// Cancels the task, queued or running, when `parent` is cancelled. The link goes when the
        /// task ends. A task can have several parents.
        pub fn token(mut self, parent: &$crate::CancelToken) -> Self {
            self.settings.parents.push(parent.clone());
            self
        }
    };
}
pub(crate) use task_options;
