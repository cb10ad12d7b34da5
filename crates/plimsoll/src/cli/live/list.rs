//! Lists one kind, page by page.

use std::fmt::Write;

use kube::{Client, Error};
use plimsoll_formats::json::Cursor;
use plimsoll_formats::kind::{Kind, Scope};

/// As kubectl's.
const PAGE_SIZE: u32 = 500;
/// Five million objects: only a server that never ends its list gets there.
const MAX_PAGES: usize = 10_000;
/// How often a list starts again because the server has dropped the version that it began at.
const MAX_RESTARTS: u32 = 2;

#[derive(Debug, Default)]
pub struct Listing {
    /// Each a list in JSON.
    pub pages: Vec<String>,
    /// Not allowed in the whole cluster. The pages, if any, are those of the context's namespace.
    pub refused: bool,
}

pub async fn all(client: Client, kind: Kind) -> Result<Listing, Error> {
    match pages(&client, kind, None).await {
        Ok(pages) => Ok(Listing { pages, refused: false }),
        Err(error) if status(&error) == Some(404) => Ok(Listing::default()),
        // A server refuses a kind that it does not have, too.
        Err(error) if status(&error) == Some(403) && !is_served(&client, kind).await => Ok(Listing::default()),
        Err(error) if status(&error) == Some(403) => {
            let own = match kind.scope() {
                Scope::Namespaced => pages(&client, kind, Some(client.default_namespace())).await,
                Scope::Cluster | Scope::File => Ok(Vec::new()),
            };
            let pages = own.or_else(|error| if status(&error) == Some(403) { Ok(Vec::new()) } else { Err(error) })?;
            Ok(Listing { pages, refused: true })
        }
        Err(error) => Err(error),
    }
}

fn status(error: &Error) -> Option<u16> {
    if let Error::Api(status) = error { Some(status.code) } else { None }
}

fn group_path(kind: Kind) -> String {
    format!("/{}/{}", if kind.api_version().contains('/') { "apis" } else { "api" }, kind.api_version())
}

async fn get(client: &Client, path: &str) -> Result<String, Error> {
    client.request_text(http::Request::get(path).body(Vec::new()).map_err(Error::HttpError)?).await
}

/// Anyone who is signed in may ask which groups there are.
async fn is_served(client: &Client, kind: Kind) -> bool {
    let Err(error) = get(client, &group_path(kind)).await else { return true };
    status(&error) != Some(404)
}

async fn pages(client: &Client, kind: Kind, namespace: Option<&str>) -> Result<Vec<String>, Error> {
    let within = namespace.map(|name| format!("/namespaces/{}", escaped(name))).unwrap_or_default();
    let path = format!("{}{within}/{}?limit={PAGE_SIZE}", group_path(kind), kind.plural());
    let (mut pages, mut token, mut restarts) = (Vec::new(), String::new(), 0);
    while pages.len() < MAX_PAGES {
        match get(client, &format!("{path}&continue={}", escaped(&token))).await {
            Ok(page) => {
                token = continue_token(&page);
                pages.push(page);
                if token.is_empty() {
                    return Ok(pages);
                }
            }
            Err(error) if status(&error) == Some(410) && restarts < MAX_RESTARTS => {
                (pages, token, restarts) = (Vec::new(), String::new(), restarts + 1);
            }
            Err(error) => return Err(error),
        }
    }
    Err(Error::Service(format!("the list has more than {MAX_PAGES} pages, which is the limit").into()))
}

/// Empty on the last page.
fn continue_token(page: &str) -> String {
    let mut token = String::new();
    // A page that is not JSON is reported, with its cause, when it is read.
    let _ = Cursor::new(page, 0).members(|cursor, key| match key {
        "metadata" => cursor.members(|cursor, key| match key {
            "continue" => cursor.scalar("a token").map(|text| token = text.into()),
            _ => cursor.skip(),
        }),
        _ => cursor.skip(),
    });
    token
}

fn escaped(text: &str) -> String {
    text.bytes().fold(String::new(), |mut out, byte| {
        let is_plain = byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        let _ = if is_plain { out.write_char(byte.into()) } else { write!(out, "%{byte:02X}") };
        out
    })
}
