//! Jobs, result handles, cancellation, scopes and the executor traits of workcrew.
