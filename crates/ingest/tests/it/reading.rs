//! However the same objects are written down, the model is the same.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

use crate::support::*;

const POD: &str = r#"{"metadata": {"name": "web", "namespace": "shop", "labels": {"version": "1.10", "on": "true"}},
  "spec": {"priority": 5, "containers": [{"name": "app", "resources": {"requests": {"cpu": "100m"}}}]}}"#;
const NODE: &str = r#"{"metadata": {"name": "n"}, "status": {"allocatable": {"cpu": "4"}}}"#;
const AS_TYPED: &str = "\
# A comment, and an empty document
---
---
kind: Pod
apiVersion: v1
metadata:
  name: web
  namespace: shop
  annotations:
  labels: {version: 1.10, on: true}
spec:
  priority: '5'
  tolerations: null
  containers:
  - name: app
    resources: {requests: {cpu: 0.1}, limits: }
--- # the node
{apiVersion: v1, kind: Node, metadata: {name: n}, status: {allocatable: {cpu: 4}}}
...
";

fn with_kind(kind: &str, object: &str) -> String {
    object.replacen('{', &format!(r#"{{"apiVersion": "v1", "kind": "{kind}", "#), 1)
}

fn typed_list(kind: &str, items: &str) -> String {
    format!(r#"{{"apiVersion": "v1", "items": [{items}], "kind": "{kind}List"}}"#)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_layout_and_encoding_reads_alike() {
    let (pod, node) = (with_kind("Pod", POD), with_kind("Node", NODE));
    let clean = scenario(&[&pod, &node]);
    assert_eq!(find(&clean, "web").requests.get("cpu"), 100);
    assert_eq!(find(&clean, "web").labels.get("version").map(|value| &**value), Some("1.10"));

    let layouts = [
        typed_list("", &format!("{pod}, {node}")),
        typed_list("Pod", POD) + &typed_list("Node", NODE),
        format!("{pod}\n{node}\n{pod}"),
        format!("{pod}\n---\n{node}"),
        format!("[{NODE}, {POD}]"),
        format!("{AS_TYPED}---\n{node}"),
        format!("{AS_TYPED}---\napiVersion: example.com/v1\nkind: Pod\nmetadata: {{name: foreign}}\nspec: 7"),
    ];
    for layout in layouts {
        let windows = layout.replace('\n', "\r\n");
        let utf16 =
            |bytes: fn(u16) -> [u8; 2], mark: &str| format!("{mark}{windows}").encode_utf16().flat_map(bytes).collect();
        let encodings: [Vec<u8>; 6] = [
            layout.clone().into(),
            format!("\u{feff}{windows}").into(),
            utf16(u16::to_le_bytes, "\u{feff}"),
            utf16(u16::to_be_bytes, "\u{feff}"),
            utf16(u16::to_le_bytes, "\u{feff}\u{feff}"),
            gzip(layout.as_bytes()),
        ];
        for bytes in encodings {
            assert_eq!(model(&scenario(&[bytes]).input), model(&clean.input), "{layout}");
        }
    }
}

#[test]
fn a_manifest_overrides_the_observed_object_in_either_order() {
    let (observed, manifest) = (pod("web", "uid: u", &cpu("1")), pod("web", "", &cpu("2")));
    for files in [[&observed, &manifest, &observed], [&manifest, &observed, &manifest]] {
        let pods = scenario(&files).input.cluster.pods;
        assert_eq!(pods.iter().map(|pod| pod.requests.get("cpu")).collect::<Vec<_>>(), [2000]);
    }
}
