//! Development commands for the workcrew workspace.

fn main() {}
