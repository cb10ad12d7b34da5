//! Lists one kind, page by page.

use kube::{Client, Error};
use plimsoll_objects::json::Cursor;

use super::{Resource, escaped, get_text, status};

/// As kubectl's.
const PAGE_SIZE: u32 = 500;
/// Five million objects: only a server that never ends its list gets there.
const MAX_PAGES: usize = 10_000;
/// How often a list starts again because the server has dropped the version that it began at.
const MAX_RESTARTS: u32 = 2;

/// Anyone who is signed in may ask which groups there are.
pub async fn is_served(client: &Client, resource: Resource) -> bool {
    let Err(error) = get_text(client, &resource.group_path()).await else { return true };
    status(&error) != Some(404)
}

/// What `digest` makes of each page, which is a list in JSON, and the resource version of the whole.
pub async fn pages<T, F: Future<Output = Result<T, Error>>>(
    client: &Client,
    path: &str,
    digest: impl Fn(String) -> F,
) -> Result<(Vec<T>, String), Error> {
    let (mut pages, mut token, mut restarts) = (Vec::new(), String::new(), 0);
    while pages.len() < MAX_PAGES {
        match get_text(client, &format!("{path}?limit={PAGE_SIZE}&continue={}", escaped(&token))).await {
            Ok(page) => {
                let version;
                (token, version) = position(&page);
                pages.push(digest(page).await?);
                if token.is_empty() {
                    return Ok((pages, version));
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

/// The token of the next page, which is empty on the last, and the resource version.
fn position(page: &str) -> (String, String) {
    let (mut token, mut version) = (String::new(), String::new());
    // A page that is not JSON is reported, with its cause, when it is read.
    let _ = Cursor::new(page, 0).members(|cursor, key| match key {
        "metadata" => cursor.members(|cursor, key| match key {
            "continue" => cursor.scalar("a token").map(|text| token = text.into()),
            "resourceVersion" => cursor.scalar("a version").map(|text| version = text.into()),
            _ => cursor.skip(),
        }),
        _ => cursor.skip(),
    });
    (token, version)
}
