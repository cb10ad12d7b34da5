//! Recognises the usual ways of giving the wrong thing, so that the error can name the cause.

use plimsoll_api::kind::{Kind, OWN_GROUP, group_of};
use plimsoll_api::text::excerpt;
use plimsoll_api::{Error, Result};

/// Recognises what was never text, or is text in an encoding that is not read.
pub(super) fn binary(text: &str) -> Option<Error> {
    if text.starts_with("PK\x03\x04") {
        return Some(Error::new("this is a zip archive").with_hint("unpack it, and give the folder"));
    }
    let error = || {
        Error::new("this has a NUL byte, as binary data and UTF-16 without a byte-order mark do")
            .with_hint("save it as UTF-8 text")
    };
    text.bytes().take(256).any(|byte| byte == 0).then(error)
}

/// What kubectl prints for people. Some of it is valid YAML.
pub(super) fn other_output(text: &str) -> Option<Error> {
    let opening: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).take(12).collect();
    let has_heading = |heading: &str| opening.iter().any(|line| line.starts_with(heading));
    let what = if has_heading("Name:  ") && (has_heading("Labels:  ") || has_heading("Namespace:  ")) {
        "the output of `kubectl describe`"
    } else if opening.first().is_some_and(|line| line.starts_with("NAME  ") || line.starts_with("NAMESPACE  ")) {
        "a table from `kubectl get`"
    } else {
        return None;
    };
    Some(
        Error::new(format!("this is {what}, which leaves out what planning needs"))
            .with_hint("use `kubectl get -o json`"),
    )
}

/// Why a text may have failed to parse at line `failed`, with the line of that cause.
pub(super) fn cause(text: &str, failed: usize) -> Option<(usize, Error)> {
    let of_line = |line: &str| {
        let content = line.trim_start();
        let (message, hint) = if content.starts_with('#') {
            return None;
        } else if line.starts_with("```") {
            ("this is a Markdown code fence", "remove the lines that start with ```")
        } else if content.starts_with("//") {
            ("neither JSON nor YAML has `//` comments", "remove the comment")
        } else if content.starts_with("{{") || content.contains(": {{") || content.starts_with("- {{") {
            ("this is an unrendered `{{ template }}`", "render it first, as with `helm template`")
        } else if line.starts_with('\t') && !content.starts_with(['"', '{', '}', '[', ']']) {
            ("YAML cannot be indented with a tab", "use spaces")
        } else if line.contains('\u{a0}') {
            ("this line has a no-break space, as text copied from a web page may", "type a plain space in its place")
        } else {
            return None;
        };
        Some(Error::new(message).with_hint(hint))
    };
    // A parser stops at the cause, or a line or two after it. A bad first line can pass for the start of a long string.
    let lines = || (1..).zip(text.lines());
    let near = lines().take(failed).skip(failed.saturating_sub(3));
    near.chain(lines().take(1)).find_map(|(number, line)| Some((number, of_line(line)?)))
}

/// Foreign kinds are passed over, but a slip in a kind that matters would lose pods or limits in silence.
pub(super) fn check_unknown_kind(api_version: &str, name: &str) -> Result<()> {
    let group = group_of(api_version);
    let kinds = || Kind::of_a_cluster().chain([Kind::PodMetrics]);
    // A group with no dot is Kubernetes' own, so no custom resource can be meant.
    let is_misplaced =
        |kind: &Kind| kind.name() == name && (group_of(kind.api_version()) == OWN_GROUP || !group.contains('.'));
    if let Some(kind) = kinds().find(is_misplaced) {
        let error = Error::new(format!("a {kind} cannot have the apiVersion `{}`", excerpt(api_version)));
        return Err(error.with_hint(format!("write `apiVersion: {}`", kind.api_version())));
    }
    let siblings = || kinds().filter(|kind| group_of(kind.api_version()) == group).map(Kind::name);
    let written = excerpt(name).to_lowercase();
    let is_slip = siblings().any(|known| strsim::osa_distance(&known.to_lowercase(), &written) <= 1)
        || (siblings().next().is_some() && !name.bytes().all(|byte| byte.is_ascii_alphanumeric()))
        || (group == OWN_GROUP && name != "ScalingAdvice");
    if is_slip && (api_version == "v1" || !group.is_empty()) {
        return Err(Error::new(format!("unknown kind `{}`", excerpt(name))).suggesting(name, siblings()));
    }
    Ok(())
}
