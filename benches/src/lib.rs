//! Benchmarks of workcrew beside other pools.
