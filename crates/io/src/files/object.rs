//! Requests to an S3-compatible store. Each is tried again after a failure that may pass.

use std::collections::HashMap;
use std::io::{Error, ErrorKind, Read, Result};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::multipart::MultipartStore;
use object_store::path::Path as Key;
use object_store::{BackoffConfig, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig};
use parking_lot::Mutex;

use super::Entry;
use crate::runtime::{spawn, wait_for};

pub const SCHEME: &str = "s3://";
/// S3 takes 10,000 parts, so this allows 640 GB.
const PART_BYTES: u64 = 64 << 20;

const RETRY_PERIOD: Duration = Duration::from_secs(60);
const MOST_CUT_ANSWERS: usize = 12;

static BUCKETS: LazyLock<Mutex<HashMap<String, Arc<AmazonS3>>>> = LazyLock::new(Mutex::default);

#[derive(Clone)]
pub struct Object {
    bucket: String,
    client: Arc<AmazonS3>,
    key: Key,
}

fn connect(bucket: &str) -> Result<AmazonS3> {
    let backoff =
        BackoffConfig { init_backoff: Duration::from_millis(50), max_backoff: Duration::from_secs(5), base: 3.0 };
    let retry = |max_retries| RetryConfig { backoff: backoff.clone(), max_retries, retry_timeout: RETRY_PERIOD };
    let builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
    let is_plain = |key| builder.get_config_value(&key).is_some_and(|endpoint| endpoint.starts_with("http://"));
    let allows_http = is_plain(AmazonS3ConfigKey::Endpoint) || is_plain(AmazonS3ConfigKey::S3Endpoint);
    let builder = builder.with_allow_http(allows_http);
    // Whoever has no credentials at all should hear so at once.
    let credentials = builder.clone().with_retry(retry(3)).build().map_err(failure)?.credentials().clone();
    builder.with_credentials(credentials).with_retry(retry(1000)).build().map_err(failure)
}

fn failure(error: object_store::Error) -> Error {
    use object_store::Error::*;
    let text = error.to_string();
    let (kind, message) = match error {
        _ if text.contains("NoSuchBucket") => (ErrorKind::Other, "the bucket does not exist"),
        _ if text.contains("/latest/api/token") => {
            (ErrorKind::PermissionDenied, "there are no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        }
        _ if text.contains("416 Range") => return ErrorKind::UnexpectedEof.into(),
        NotFound { .. } => (ErrorKind::NotFound, "there is no such object"),
        Precondition { .. } => (ErrorKind::Other, "the object was replaced while it was being read"),
        _ if matches!(error, PermissionDenied { .. } | Unauthenticated { .. }) || text.contains("403 Forbidden") => {
            (ErrorKind::PermissionDenied, "access is denied; check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
        }
        _ => (ErrorKind::Other, text.trim_start_matches("Generic S3 error: ")),
    };
    Error::new(kind, message)
}

impl Object {
    /// `None` for a path on a disk.
    pub fn at(path: &Path) -> Result<Option<Self>> {
        let Some(rest) = path.to_str().and_then(|path| path.strip_prefix(SCHEME)) else { return Ok(None) };
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let is_name = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
        let key =
            Key::parse(key).ok().filter(|_| bucket.starts_with(char::is_alphanumeric) && bucket.chars().all(is_name));
        let key = key.ok_or_else(|| Error::new(ErrorKind::InvalidInput, "write it as s3://bucket/folder/name"))?;
        let mut buckets = BUCKETS.lock();
        let client = match buckets.get(bucket) {
            Some(client) => client.clone(),
            None => buckets.entry(bucket.to_owned()).or_insert(Arc::new(connect(bucket)?)).clone(),
        };
        Ok(Some(Self { bucket: bucket.to_owned(), client, key }))
    }

    fn request<With: Clone, T: Send + 'static, Reply: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        with: With,
        send: impl Fn(Arc<AmazonS3>, Key, With) -> Reply,
    ) -> Result<T> {
        // The library tries again by itself, except when an answer other than an object's content is cut off.
        let is_cut_off = |error: &object_store::Error| error.to_string().contains("response body");
        for _ in 1..MOST_CUT_ANSWERS {
            match wait_for(send(self.client.clone(), self.key.clone(), with.clone()))? {
                Err(error) if is_cut_off(&error) => {}
                other => return other.map_err(failure),
            }
        }
        wait_for(send(self.client.clone(), self.key.clone(), with.clone()))?.map_err(failure)
    }

    fn entry(&self, meta: ObjectMeta) -> Entry {
        Entry {
            path: format!("{SCHEME}{}/{}", self.bucket, meta.location).into(),
            size: meta.size,
            modified: meta.last_modified.into(),
            tag: meta.e_tag,
        }
    }

    pub fn head(&self) -> Result<Entry> {
        if self.key.is_root() {
            return Err(ErrorKind::NotFound.into());
        }
        Ok(self.entry(self.request((), |client, key, ()| async move { client.head(&key).await })?))
    }

    pub fn list(&self) -> Result<Vec<Entry>> {
        let all: Vec<ObjectMeta> = self.request((), |client, key, ()| client.list(Some(&key)).try_collect())?;
        Ok(all.into_iter().map(|meta| self.entry(meta)).collect())
    }

    pub fn ranges(&self, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        let fetch = |client: Arc<AmazonS3>, key: Key, ranges: Vec<Range<u64>>| async move {
            // A short answer is padded here and refused below, since the library can panic on it.
            let is_short = std::sync::atomic::AtomicBool::new(false);
            let get = |range: Range<u64>| async {
                let length = (range.end - range.start) as usize;
                let bytes = client.get_range(&key, range).await?;
                is_short.fetch_or(bytes.len() != length, std::sync::atomic::Ordering::Relaxed);
                Ok::<_, object_store::Error>(if bytes.len() == length { bytes } else { vec![0; length].into() })
            };
            let pieces =
                object_store::coalesce_ranges(&ranges, get, object_store::OBJECT_STORE_COALESCE_DEFAULT).await?;
            Ok((!is_short.into_inner()).then_some(pieces))
        };
        self.request(ranges, fetch)?.ok_or_else(|| ErrorKind::UnexpectedEof.into())
    }

    /// Starts to fetch a range of the content that has `tag`.
    pub fn start_range(&self, range: Range<u64>, tag: Option<String>) -> impl FnOnce() -> Result<Bytes> + Send + use<> {
        let (client, key) = (self.client.clone(), self.key.clone());
        let options = GetOptions::new().with_range(Some(range)).with_if_match(tag);
        let reply = spawn(async move { client.get_opts(&key, options).await?.bytes().await });
        move || reply()?.map_err(failure)
    }

    pub fn put(&self, bytes: Bytes) -> Result<()> {
        self.request(bytes, |client, key, bytes| async move { client.put(&key, bytes.into()).await }).map(drop)
    }

    pub fn upload(&self, content: &mut dyn Read) -> Result<u64> {
        let mut next_part = || {
            let mut part = Vec::new();
            content.take(PART_BYTES).read_to_end(&mut part).map(|_| Bytes::from(part))
        };
        let (mut part, mut size) = (next_part()?, 0);
        if (part.len() as u64) < PART_BYTES {
            return self.put(part.clone()).map(|()| part.len() as u64);
        }
        let upload = self.request((), |client, key, ()| async move { client.create_multipart(&key).await })?;
        let mut send = || {
            let mut parts = Vec::new();
            while !part.is_empty() {
                let with = (upload.clone(), parts.len(), part.clone());
                size += part.len() as u64;
                parts.push(self.request(with, |client, key, (upload, number, part)| async move {
                    client.put_part(&key, &upload, number, part.into()).await
                })?);
                part = next_part()?;
            }
            self.request((upload.clone(), parts), |client, key, (upload, parts)| async move {
                client.complete_multipart(&key, &upload, parts).await
            })
        };
        let sent = send();
        if sent.is_err() {
            let _ =
                self.request(upload, |client, key, upload| async move { client.abort_multipart(&key, &upload).await });
        }
        sent.map(|_| size)
    }

    pub fn copy_to(&self, other: &Self) -> Result<()> {
        let to = (self.bucket == other.bucket).then(|| other.key.clone()).ok_or(ErrorKind::CrossesDevices)?;
        self.request(to, |client, key, to| async move { client.copy(&key, &to).await })
    }

    pub fn delete(&self) -> Result<()> {
        self.request((), |client, key, ()| async move { client.delete(&key).await })
    }
}
