//! Selectors, checked as the scheduler checks them.

use plimsoll_api::labels::{is_label_key, is_label_value};
use plimsoll_api::text::excerpt;
use plimsoll_api::wire::selector::{self as wire, Expression, LabelSelector};
use plimsoll_api::wire::{StringMap, Text};
use plimsoll_engine::model::{Labels, Name, NodeSelector, NodeTerm, Operator, Requirement, Selector};

/// Why the scheduler would refuse to parse a selector, as a phrase.
pub type Invalid = String;

pub fn labels(map: &StringMap) -> Labels {
    map.iter().map(|(key, value)| (&**key, &**value)).collect()
}

pub fn names(texts: &[Text]) -> Vec<Name> {
    texts.iter().map(|text| Name::from(&**text)).collect()
}

/// Each key must have its value.
pub fn all_equal(map: &StringMap) -> Selector {
    Selector(map.iter().map(|(key, value)| Requirement::equals(&**key, &**value)).collect())
}

pub fn label_selector(selector: &LabelSelector) -> Result<Selector, Invalid> {
    for (key, value) in &selector.match_labels {
        check_label(key, std::slice::from_ref(value))?;
    }
    let mut lowered = all_equal(&selector.match_labels);
    for expression in &selector.match_expressions {
        if matches!(&*expression.operator, "Gt" | "Lt") {
            return Err(format!("`{}` is not an operator of label selectors", expression.operator));
        }
        lowered.0.push(requirement(expression)?);
    }
    Ok(lowered)
}

/// A term that cannot be parsed matches no node, and leaves the others in force. `report` hears of each.
pub fn node_selector(selector: &wire::NodeSelector, mut report: impl FnMut(Invalid)) -> NodeSelector {
    let terms = selector.node_selector_terms.iter().map(node_term);
    NodeSelector(terms.filter_map(|term| term.map_err(&mut report).ok()).collect())
}

pub fn node_term(term: &wire::NodeSelectorTerm) -> Result<NodeTerm, Invalid> {
    let on_name = |field: &Expression| match (&*field.key, &*field.operator, field.values.len()) {
        ("metadata.name", "In", 1) => Ok(Operator::In(names(&field.values))),
        ("metadata.name", "NotIn", 1) => Ok(Operator::NotIn(names(&field.values))),
        _ => Err("matchFields takes only metadata.name, with In or NotIn and one value".to_owned()),
    };
    Ok(NodeTerm {
        labels: Selector(term.match_expressions.iter().map(requirement).collect::<Result<_, _>>()?),
        name: term.match_fields.iter().map(on_name).collect::<Result<_, _>>()?,
    })
}

fn requirement(Expression { key, operator, values }: &Expression) -> Result<Requirement, Invalid> {
    check_label(key, values)?;
    let needs = |what: &str| format!("{operator} on {key} needs {what}");
    let number = || match values.as_slice() {
        [value] => value.parse().map_err(|_| needs("a whole number")),
        _ => Err(needs("exactly one value")),
    };
    let operator = match (&**operator, values.is_empty()) {
        ("In", false) => Operator::In(names(values)),
        ("NotIn", false) => Operator::NotIn(names(values)),
        ("In" | "NotIn", true) => return Err(needs("at least one value")),
        ("Exists", true) => Operator::Exists,
        ("DoesNotExist", true) => Operator::DoesNotExist,
        ("Exists" | "DoesNotExist", false) => return Err(needs("no values")),
        ("Gt", _) => Operator::Gt(number()?),
        ("Lt", _) => Operator::Lt(number()?),
        _ => return Err(format!("`{}` is not an operator", excerpt(operator))),
    };
    Ok(Requirement { key: (**key).into(), operator })
}

fn check_label(key: &str, values: &[Text]) -> Result<(), Invalid> {
    if !is_label_key(key) {
        return Err(format!("`{}` is not a valid label key", excerpt(key)));
    }
    match values.iter().find(|value| !is_label_value(value)) {
        Some(value) => Err(format!("`{}` is not a valid label value", excerpt(value))),
        None => Ok(()),
    }
}
