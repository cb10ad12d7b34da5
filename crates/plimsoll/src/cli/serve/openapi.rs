//! The OpenAPI document. Its schemas are derived from the types that are read and written.

use plimsoll_api::wire::constraint::ConstraintSpec;
use plimsoll_api::wire::feedback::FeedbackSpec;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use super::problem::{self, Problem};
use super::protocol::{self, AdviceLine, AdviceRequest};
use super::{metrics, traces};

pub fn document() -> Value {
    let generator = |settings: SchemaSettings| {
        settings.with(|settings| settings.definitions_path = "/components/schemas".into()).into_generator()
    };
    let mut read = generator(SchemaSettings::draft2020_12());
    let mut written = generator(SchemaSettings::draft2020_12().for_serialize());
    let paths = json!({
        "/v1/advice": {"post": advice(read.subschema_for::<AdviceRequest>(), written.subschema_for::<AdviceLine>())},
        "/v1/traces/{name}": {"get": trace()},
        "/metrics": {"get": plain("getMetrics", "Metrics for Prometheus", metrics::MEDIA_TYPE, "string")},
        "/openapi.json": {"get": plain("getOpenAPI", "This document", "application/json", "object")},
        "/healthz": {"get": probe("getHealth", "Whether the process is alive", &[])},
        "/readyz": {"get": probe("getReadiness", "Whether it wants requests", &[(503, "It is stopping.")])},
    });
    written.subschema_for::<Problem>();
    // Of a type that is both read and written, the schema for reading holds for both.
    let mut schemas = written.take_definitions(true);
    schemas.extend(read.take_definitions(true));
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Plimsoll",
            "description": "Which nodes to add to a Kubernetes cluster, and which to remove.",
            "version": "1",
            "license": {"name": "Apache 2.0", "identifier": "Apache-2.0"},
        },
        "paths": paths,
        // A token is needed if the server was given one.
        "security": [{}, {"token": []}],
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    })
}

const UNAUTHORIZED: (u16, &str) = (401, "The bearer token is missing or wrong.");
const FOREIGN: (u16, &str) = (403, "The server has no token, and `Host` or `Origin` is not its own machine.");

fn responses(description: &str, media_type: &str, schema: Value, problems: &[(u16, &str)]) -> Value {
    let response = |description: &str, media_type: &str, schema: Value| json!({"description": description, "content": {media_type: {"schema": schema}}});
    let mut all = Map::from_iter([("200".into(), response(description, media_type, schema))]);
    for (status, description) in problems.iter().chain([&FOREIGN]) {
        let schema = json!({"$ref": "#/components/schemas/Problem"});
        all.insert(status.to_string(), response(description, problem::MEDIA_TYPE, schema));
    }
    all.into()
}

fn advice(request: Schema, line: Schema) -> Value {
    let problems = [
        (400, "The request is bad. `field` and `detail` say where."),
        UNAUTHORIZED,
        (408, "The timeout passed before planning began, or the body stalled."),
        (413, "The body is too large, as it was sent or once unpacked."),
        (415, "The body's encoding is not gzip."),
        (429, "The queue is full. Try again after `Retry-After` seconds."),
        (503, "The server is stopping. Try again after `Retry-After` seconds."),
    ];
    let description = "Lines of JSON, each with this schema, up to one whose `last` is true.";
    json!({
        "operationId": "advise",
        "summary": "Advise on one cluster",
        "parameters": [{
            "name": "timeout",
            "in": "query",
            "description": "Give up after this long, such as 10s, if that is sooner than the server would.",
            "schema": {"type": "string", "pattern": schemars::schema_for!(plimsoll_api::time::Span).get("pattern")},
        }],
        "requestBody": {"required": true, "content": {"application/json": {"schema": request}}},
        "responses": responses(description, protocol::MEDIA_TYPE, line.into(), &problems),
    })
}

fn trace() -> Value {
    let problems = [UNAUTHORIZED, (404, "It has expired, or this replica does not have it.")];
    json!({
        "operationId": "getTraceLog",
        "summary": "Fetch a trace log by the name that a reply gave",
        "parameters": [
            {"name": "name", "in": "path", "required": true, "schema": {"type": "string", "pattern": traces::NAME_PATTERN}},
        ],
        "responses": responses("Lines of JSON, for people.", protocol::MEDIA_TYPE, json!({"type": "object"}), &problems),
    })
}

fn plain(id: &str, summary: &str, media_type: &str, r#type: &str) -> Value {
    let responses = responses("Here it is.", media_type, json!({"type": r#type}), &[UNAUTHORIZED]);
    json!({"operationId": id, "summary": summary, "responses": responses})
}

fn probe(id: &str, summary: &str, problems: &[(u16, &str)]) -> Value {
    let responses = responses("Yes.", "text/plain", json!({"type": "string"}), problems);
    json!({"operationId": id, "summary": summary, "security": [], "responses": responses})
}

pub(super) fn snapshot(_: &mut SchemaGenerator) -> Schema {
    let objects = json!({"type": ["array", "null"], "items": {"type": "object"}});
    json_schema!({"anyOf": [
        {"title": "List", "type": "object", "required": ["items"], "properties": {"items": objects}},
        {"title": "The items of a List", "type": "array", "items": {"type": "object"}},
        {"title": "Gardener's snapshot", "type": "object", "properties": {"pods": objects, "nodes": objects}},
    ]})
}

pub(super) fn constraint(generator: &mut SchemaGenerator) -> Schema {
    own_kind::<ConstraintSpec>("ScalingConstraint", generator)
}

pub(super) fn feedback(generator: &mut SchemaGenerator) -> Schema {
    own_kind::<FeedbackSpec>("ScalingFeedback", generator)
}

fn own_kind<Spec: JsonSchema>(kind: &str, generator: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": ["object", "null"],
        "properties": {
            "apiVersion": {"enum": ["plimsoll.dev/v1alpha1", "sa.gardener.cloud/v1alpha1"]},
            "kind": {"enum": [kind, format!("Cluster{kind}")]},
            "metadata": {"type": "object"},
            "spec": generator.subschema_for::<Spec>(),
        },
    })
}

pub(super) fn example_request() -> Value {
    let containers = json!([{"name": "web", "resources": {"requests": {"cpu": "1500m", "memory": "2Gi"}}}]);
    let template = json!({"instanceType": "m5.large", "capacity": {"cpu": 2, "memory": "8Gi"}});
    json!({
        "id": "r-1",
        "snapshot": {
            "apiVersion": "v1",
            "kind": "List",
            "items": [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {"containers": containers}}],
        },
        "constraint": {
            "apiVersion": "plimsoll.dev/v1alpha1",
            "kind": "ScalingConstraint",
            "spec": {"nodePools": [{"name": "general", "nodeTemplates": [template]}]},
        },
    })
}
