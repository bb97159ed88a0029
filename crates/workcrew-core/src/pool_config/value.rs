//! How each setting's value is spelt in a file. Users store these files, so a spelling that has
//! been released must keep its meaning.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use serde::de::{self, DeserializeSeed, MapAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{PolicyConfig, PoolConfig};
use crate::Growth;

/// The type of a setting's value. Each method returns `None` for input that means nothing to it.
pub(super) trait Value: Sized {
    /// What may be written, for error messages.
    const CHOICES: &str;

    fn from_null() -> Option<Self> {
        None
    }

    fn from_bool(_: bool) -> Option<Self> {
        None
    }

    fn from_number(_: u64) -> Option<Self> {
        None
    }

    /// The text is trimmed and in lower case.
    fn from_text(_: &str) -> Option<Self> {
        None
    }

    fn from_table<'de, A: MapAccess<'de>>(_: A) -> Result<Option<Self>, A::Error> {
        Ok(None)
    }
}

/// A null, as in JSON or YAML, is the same as leaving the key out.
impl<T: Value> Value for Option<T> {
    const CHOICES: &str = T::CHOICES;

    fn from_null() -> Option<Self> {
        Some(None)
    }

    fn from_bool(value: bool) -> Option<Self> {
        T::from_bool(value).map(Some)
    }

    fn from_number(number: u64) -> Option<Self> {
        T::from_number(number).map(Some)
    }

    fn from_text(text: &str) -> Option<Self> {
        T::from_text(text).map(Some)
    }

    fn from_table<'de, A: MapAccess<'de>>(table: A) -> Result<Option<Self>, A::Error> {
        Ok(T::from_table(table)?.map(Some))
    }
}

impl Value for bool {
    const CHOICES: &str = "true or false";

    fn from_bool(value: bool) -> Option<Self> {
        Some(value)
    }

    fn from_text(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

impl Value for usize {
    const CHOICES: &str = "a number of threads, such as 8";

    fn from_number(number: u64) -> Option<Self> {
        number.try_into().ok()
    }

    fn from_text(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

pub(super) struct Capacity(pub(super) usize);

impl Value for Capacity {
    const CHOICES: &str = r#"a number of tasks, such as 1000, or "unbounded""#;

    fn from_number(number: u64) -> Option<Self> {
        // Only the word may lift the bound, and not a number that happens to equal the constant.
        let tasks = usize::from_number(number)?;
        (tasks != PoolConfig::UNBOUNDED).then_some(Self(tasks))
    }

    fn from_text(text: &str) -> Option<Self> {
        match text {
            "unbounded" => Some(Self(PoolConfig::UNBOUNDED)),
            _ => Self::from_number(text.parse().ok()?),
        }
    }
}

impl Serialize for Capacity {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            PoolConfig::UNBOUNDED => serializer.serialize_str("unbounded"),
            tasks => tasks.serialize(serializer),
        }
    }
}

pub(super) struct HumanDuration(pub(super) Duration);

impl Value for HumanDuration {
    const CHOICES: &str =
        r#"a duration with a unit (ns, us, ms, s, m, h or d), such as "500ms" or "1m 30s""#;

    fn from_number(number: u64) -> Option<Self> {
        (number == 0).then_some(Self(Duration::ZERO))
    }

    fn from_text(text: &str) -> Option<Self> {
        if text == "0" {
            return Self::from_number(0);
        }
        // The terms are added here because humantime panics if their sum is just too large.
        let same_term = |a: &u8, b: &u8| !a.is_ascii_alphabetic() || b.is_ascii_alphabetic();
        let terms = text.as_bytes().chunk_by(same_term);
        let terms = terms.map(|term| read_term(str::from_utf8(term).ok()?));
        terms.reduce(|a, b| a?.checked_add(b?))?.map(Self)
    }
}

/// Reads one number and its unit. humantime alone would take `1 30s` for 130 seconds.
fn read_term(term: &str) -> Option<Duration> {
    let (number, _unit) = term.split_once(char::is_alphabetic)?;
    let is_one_number = number.split_whitespace().count() == 1;
    is_one_number.then(|| humantime::parse_duration(term).ok())?
}

impl Serialize for HumanDuration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&humantime::format_duration(self.0))
    }
}

impl Value for Growth {
    const CHOICES: &str = r#""queue-first", "threads-first" or "adaptive""#;

    fn from_text(text: &str) -> Option<Self> {
        match text.replace(['-', '_'], "").as_str() {
            "queuefirst" => Some(Self::QueueFirst),
            "threadsfirst" => Some(Self::ThreadsFirst),
            "adaptive" => Some(Self::Adaptive),
            _ => None,
        }
    }
}

impl Serialize for Growth {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(match self {
            Self::QueueFirst => "queue-first",
            Self::ThreadsFirst => "threads-first",
            Self::Adaptive => "adaptive",
        })
    }
}

impl<'de> Deserialize<'de> for Growth {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Setting::new("growth").deserialize(deserializer)
    }
}

impl Value for PolicyConfig {
    const CHOICES: &str =
        r#""abort", "caller-runs", "discard", "discard-oldest", "block" or { block = "2s" }"#;

    fn from_text(text: &str) -> Option<Self> {
        match text.replace(['-', '_'], "").as_str() {
            "abort" => Some(Self::Abort),
            "callerruns" => Some(Self::CallerRuns),
            "discard" => Some(Self::Discard),
            "discardoldest" => Some(Self::DiscardOldest),
            "block" => Some(Self::Block),
            _ => None,
        }
    }

    fn from_table<'de, A: MapAccess<'de>>(mut table: A) -> Result<Option<Self>, A::Error> {
        let mut policy = None;
        while let Some(key) = table.next_key::<String>()? {
            if !key.eq_ignore_ascii_case("block") {
                let key = format!("table with the key `{key}`");
                let expected = Setting::<Self>::new("policy");
                return Err(de::Error::invalid_value(Unexpected::Other(&key), &expected));
            }
            let HumanDuration(timeout) = table.next_value_seed(Setting::new("policy.block"))?;
            if policy.replace(Self::BlockFor(timeout)).is_some() {
                return Err(de::Error::duplicate_field("policy.block"));
            }
        }
        Ok(policy)
    }
}

impl Serialize for PolicyConfig {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Abort => serializer.serialize_str("abort"),
            Self::CallerRuns => serializer.serialize_str("caller-runs"),
            Self::Discard => serializer.serialize_str("discard"),
            Self::DiscardOldest => serializer.serialize_str("discard-oldest"),
            Self::Block => serializer.serialize_str("block"),
            Self::BlockFor(timeout) => serializer.collect_map([("block", HumanDuration(timeout))]),
        }
    }
}

impl<'de> Deserialize<'de> for PolicyConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Setting::new("policy").deserialize(deserializer)
    }
}

/// Reads one key's value. Its errors name the key, which not every format's own errors do.
pub(super) struct Setting<T> {
    key: &'static str,
    value: PhantomData<T>,
}

impl<T: Value> Setting<T> {
    pub(super) fn new(key: &'static str) -> Self {
        let value = PhantomData;
        Self { key, value }
    }

    fn require<E: de::Error>(&self, value: Option<T>, found: Unexpected<'_>) -> Result<T, E> {
        value.ok_or_else(|| E::invalid_value(found, self))
    }
}

impl<'de, T: Value> DeserializeSeed<'de> for Setting<T> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, T: Value> Visitor<'de> for Setting<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to be {}", self.key, T::CHOICES)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<T, E> {
        self.require(T::from_bool(value), Unexpected::Bool(value))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        self.require(T::from_number(number), Unexpected::Unsigned(number))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        let value = number.try_into().ok().and_then(T::from_number);
        self.require(value, Unexpected::Signed(number))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        let value = T::from_text(&text.trim().to_ascii_lowercase());
        self.require(value, Unexpected::Str(text))
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<T, A::Error> {
        self.require(T::from_table(table)?, Unexpected::Map)
    }

    fn visit_unit<E: de::Error>(self) -> Result<T, E> {
        self.require(T::from_null(), Unexpected::Unit)
    }
}
