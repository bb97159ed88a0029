//! Runs the same scripts on workcrew and on the JDK, and compares.
