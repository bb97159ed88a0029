//! A randomised stress run over every workcrew executor.
