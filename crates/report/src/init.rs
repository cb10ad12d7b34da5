//! A constraint as a commented YAML file, for a person to edit.

use std::io;

use plimsoll_api::kind::OWN_API_VERSION;
use plimsoll_api::wire::constraint::{ConstraintRef, ConstraintSpec};
use serde_json::Value;

/// For the spec, a pool and a template: the fields in the order that they are written, a comment on each, and an
/// example to show, commented out, if the field is not set.
type Fields = [(&'static str, &'static str, &'static str)];

const SPEC: &Fields = &[
    ("limits", "the whole cluster, existing nodes included", "{maxNodes: 500, max: {cpu: 2000, memory: 8Ti}}"),
    ("scaleInPolicy", "or WhenIdle, or Never; a pool may have its own", "{mode: Consolidate, hold: 10m}"),
];
const POOL: &Fields = &[
    ("name", "existing nodes join it by plimsoll.dev/pool, or by their vendor's pool label", ""),
    ("region", "prices are looked up by it", "eu-west-1"),
    ("availabilityZones", "", "[eu-west-1a, eu-west-1b]"),
    ("priority", "higher first; a lower pool gets only what the higher ones cannot take", "0"),
    ("minNodes", "", "0"),
    ("maxNodes", "", "100"),
    ("labels", "on every new node", ""),
    ("taints", "", ""),
    ("nodeNames", "existing nodes that have no pool label", ""),
];
const TEMPLATE: &Fields = &[
    ("instanceType", "", ""),
    ("name", "", ""),
    ("architecture", "", ""),
    ("capacityType", "", ""),
    ("capacity", "", ""),
    ("kubeReservedCapacity", "", ""),
    ("systemReservedCapacity", "", ""),
];

const OPENING: &str = "\
# The pools that Plimsoll may buy nodes from. Edit this file, then:
#   plimsoll advise --live -f THIS-FILE --prices prices.json
";
const TEMPLATES_NOTE: &str = "add the types that you would consider; allocatable is capacity less reservations";

pub fn render(reference: &ConstraintRef, spec: &ConstraintSpec) -> io::Result<String> {
    let name = scalar(if reference.name.is_empty() { "cluster" } else { &reference.name });
    // Without a namespace, kubectl can apply it to the operator's.
    let namespace = if reference.namespace.is_empty() {
        String::new()
    } else {
        format!(", namespace: {}", scalar(&reference.namespace))
    };
    let mut out = format!(
        "{OPENING}apiVersion: {OWN_API_VERSION}\nkind: ScalingConstraint\nmetadata: {{name: {name}{namespace}}}\nspec:\n"
    );
    let spec = serde_json::to_value(spec)?;
    block(&mut out, &spec, SPEC, "  ", true);
    out += "  nodePools:\n";
    for (position, pool) in spec["nodePools"].as_array().into_iter().flatten().enumerate() {
        block(&mut out, pool, POOL, "    - ", position == 0);
        out += &format!("      nodeTemplates:{}\n", comment(if position == 0 { TEMPLATES_NOTE } else { "" }));
        for template in pool["nodeTemplates"].as_array().into_iter().flatten() {
            block(&mut out, template, TEMPLATE, "        - ", false);
        }
    }
    Ok(out)
}

fn comment(text: &str) -> String {
    if text.is_empty() { String::new() } else { format!("  # {text}") }
}

/// Writes an object's members, less its list of pools or templates. `lead` starts the first line.
fn block(out: &mut String, object: &Value, fields: &Fields, lead: &str, explained: bool) {
    let is_other = |key: &&String| {
        !matches!(key.as_str(), "nodePools" | "nodeTemplates") && fields.iter().all(|(listed, ..)| listed != key)
    };
    let others = object.as_object().into_iter().flat_map(|members| members.keys()).filter(is_other);
    let indent = " ".repeat(lead.len());
    let mut lead = lead;
    for (key, note, example) in fields.iter().copied().chain(others.map(|key| (&**key, "", ""))) {
        let note = comment(if explained { note } else { "" });
        let Some(value) = object.get(key) else {
            if explained && !example.is_empty() {
                *out += &format!("{indent}# {key}: {example}{note}\n");
            }
            continue;
        };
        *out += &format!("{}{key}:", std::mem::replace(&mut lead, &indent));
        let lines: Vec<String> = match value {
            _ if flow(value).len() <= 80 => Vec::new(),
            Value::Array(elements) => elements.iter().map(|element| format!("- {}", flow(element))).collect(),
            Value::Object(members) => members.iter().map(member).collect(),
            _ => Vec::new(),
        };
        *out += &if lines.is_empty() { format!(" {}{note}\n", flow(value)) } else { format!("{note}\n") };
        out.extend(lines.iter().map(|line| format!("{indent}  {line}\n")));
    }
}

fn member((key, value): (&String, &Value)) -> String {
    format!("{}: {}", scalar(key), flow(value))
}

fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(elements) => format!("[{}]", elements.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(members) => format!("{{{}}}", members.iter().map(member).collect::<Vec<_>>().join(", ")),
        _ => value.to_string(),
    }
}

/// Quoted, unless every version of YAML reads it as this very string.
fn scalar(text: &str) -> String {
    let is_tame = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    let is_word = ["true", "false", "yes", "no", "on", "off", "y", "n", "null"].contains(&&*text.to_lowercase());
    let is_numeric = text.starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_hexdigit() || "-_.xo".contains(c));
    if is_tame && !is_word && !is_numeric { text.into() } else { Value::from(text).to_string() }
}
