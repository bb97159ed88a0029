//! Internal synchronisation primitives of the workcrew thread pools.
