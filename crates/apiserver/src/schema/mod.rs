//! The types of Kubernetes' fields, from `fields.txt`.

mod conform;
mod protobuf;

use std::collections::HashMap;
use std::sync::LazyLock;

pub use conform::conform;
pub use protobuf::decode;

#[derive(Debug, Default)]
pub struct Message(Vec<Field>);

#[derive(Debug)]
pub struct Field {
    number: u64,
    name: &'static str,
    shape: Shape,
    /// A scalar such as `string`, or the name of a message.
    element: &'static str,
    /// For a list that a strategic patch merges: the key of its elements, or empty for a set.
    pub merge_key: Option<&'static str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Shape {
    /// A zero value is the same as none.
    Plain,
    Optional,
    List,
    Map,
}

const INLINE: &str = "_";
/// What is known of a kind that Kubernetes does not define.
const CUSTOM: &str = "Custom 1:metadata:ObjectMeta";

static MESSAGES: LazyLock<HashMap<&str, Message>> = LazyLock::new(|| {
    let lines = include_str!("fields.txt").lines().filter(|line| !line.starts_with('#')).chain([CUSTOM]);
    let (mut messages, mut current) = (HashMap::<_, Message>::new(), "");
    for word in lines.flat_map(str::split_whitespace) {
        let field = Field::parse(word);
        if field.is_none() {
            current = word;
        }
        messages.entry(current).or_default().0.extend(field);
    }
    messages
});

impl Message {
    pub fn named(name: &str) -> Option<&'static Self> {
        MESSAGES.get(name)
    }

    fn of_custom_kind() -> &'static Self {
        &MESSAGES["Custom"]
    }

    /// By its key in JSON.
    pub fn field(&self, name: &str) -> Option<&Field> {
        self.0.iter().find_map(|field| match field.name {
            INLINE => field.message()?.field(name),
            own => (own == name).then_some(field),
        })
    }
}

impl Field {
    fn parse(word: &'static str) -> Option<Self> {
        let (number, rest) = word.split_once(':')?;
        let (name, kind) = rest.split_once(':')?;
        let (kind, merge_key) = kind.split_once('@').map_or((kind, None), |(kind, key)| (kind, Some(key)));
        let marks = [("?", Shape::Optional), ("[]", Shape::List), ("{}", Shape::Map), ("", Shape::Plain)];
        let (element, shape) = marks.into_iter().find_map(|(mark, shape)| Some((kind.strip_prefix(mark)?, shape)))?;
        Some(Self { number: number.parse().ok()?, name, shape, element, merge_key })
    }

    /// The type of its value or of its list's elements, if that is a message.
    pub fn message(&self) -> Option<&'static Message> {
        Message::named(self.element).filter(|_| self.shape != Shape::Map)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resource;

    #[test]
    fn every_type_and_built_in_kind_is_defined() {
        let scalars =
            ["string", "int", "long", "bool", "bytes", "time", "microtime", "quantity", "intorstring", "json"];
        for field in MESSAGES.values().flat_map(|message| &message.0) {
            assert!(scalars.contains(&field.element) || MESSAGES.contains_key(field.element), "{field:?}");
        }
        for resource in resource::ALL {
            let is_custom = ["plimsoll.dev", "autoscaling.x-k8s.io"].contains(&resource.group());
            assert_eq!(Message::named(resource.kind).is_none(), is_custom, "{}", resource.kind);
        }
    }
}
