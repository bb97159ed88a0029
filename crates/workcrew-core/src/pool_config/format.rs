//! The keys of a [`PoolConfig`] in a file.

use std::fmt;

use serde::de::{self, MapAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::PoolConfig;
use super::value::{Capacity, HumanDuration, Setting, Value};

const KEYS: &[&str] = &[
    "core_threads",
    "max_threads",
    "keep_alive",
    "allow_core_timeout",
    "queue_capacity",
    "target_queue_wait",
    "growth",
    "policy",
];

impl Serialize for PoolConfig {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut table = serializer.serialize_map(None)?;
        write(&mut table, "core_threads", self.core_threads)?;
        write(&mut table, "max_threads", self.max_threads)?;
        write(&mut table, "keep_alive", self.keep_alive.map(HumanDuration))?;
        write(&mut table, "allow_core_timeout", self.allow_core_timeout)?;
        write(
            &mut table,
            "queue_capacity",
            self.queue_capacity.map(Capacity),
        )?;
        let target = self.target_queue_wait.map(HumanDuration);
        write(&mut table, "target_queue_wait", target)?;
        write(&mut table, "growth", self.growth)?;
        write(&mut table, "policy", self.policy)?;
        table.end()
    }
}

fn write<M: SerializeMap>(
    table: &mut M,
    key: &str,
    value: Option<impl Serialize>,
) -> Result<(), M::Error> {
    value.map_or(Ok(()), |value| table.serialize_entry(key, &value))
}

impl<'de> Deserialize<'de> for PoolConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Table)
    }
}

struct Table;

impl<'de> Visitor<'de> for Table {
    type Value = PoolConfig;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of a pool's settings")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<PoolConfig, A::Error> {
        let (mut config, mut seen) = (PoolConfig::default(), Vec::new());
        while let Some(Key(key)) = table.next_key()? {
            if seen.contains(&key) {
                return Err(de::Error::duplicate_field(key));
            }
            seen.push(key);
            let table = &mut table;
            match key {
                "core_threads" => config.core_threads = read(table, key)?,
                "max_threads" => config.max_threads = read(table, key)?,
                "keep_alive" => {
                    config.keep_alive = read(table, key)?.map(|HumanDuration(time)| time)
                }
                "allow_core_timeout" => config.allow_core_timeout = read(table, key)?,
                "queue_capacity" => {
                    config.queue_capacity = read(table, key)?.map(|Capacity(tasks)| tasks)
                }
                "target_queue_wait" => {
                    config.target_queue_wait = read(table, key)?.map(|HumanDuration(time)| time)
                }
                "growth" => config.growth = read(table, key)?,
                "policy" => config.policy = read(table, key)?,
                _ => unreachable!("{key} is in KEYS but is not read"),
            }
        }
        Ok(config)
    }
}

fn read<'de, T: Value, A: MapAccess<'de>>(
    table: &mut A,
    key: &'static str,
) -> Result<Option<T>, A::Error> {
    table.next_value_seed(Setting::new(key))
}

/// One of `KEYS`. Refusing any other while it is being read lets the format point at its line.
struct Key(&'static str);

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let key = String::deserialize(deserializer)?;
        let known = KEYS.iter().copied().find(|known| *known == key);
        known
            .map(Self)
            .ok_or_else(|| de::Error::unknown_field(&key, KEYS))
    }
}
