//! Requests to an S3-compatible store. Each is tried again after a failure that may pass.

use std::io::{Error, ErrorKind, Read, Result};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::aws::AmazonS3;
use object_store::multipart::MultipartStore;
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};

use super::bucket::{Bucket, RETRY_PERIOD, failure};
use super::{Entry, listing};
use crate::runtime::{spawn, wait_for};

pub const SCHEME: &str = "s3://";
/// S3 takes 10,000 parts, so this allows 640 GB.
const PART_BYTES: u64 = 64 << 20;

const MOST_CUT_ANSWERS: usize = 12;
const MOST_LATE_FAILURES: usize = 3;

#[derive(Clone)]
pub struct Object {
    bucket: Arc<Bucket>,
    key: Key,
}

/// The bucket and the key; `None` for a path on a disk.
fn split(path: &Path) -> Option<(&str, &str)> {
    let rest = path.to_str()?.strip_prefix(SCHEME)?;
    Some(rest.split_once('/').unwrap_or((rest, "")))
}

pub fn can_be_named(path: &Path) -> bool {
    split(path).is_none_or(|(_, key)| Key::parse(key).is_ok())
}

impl Object {
    /// `None` for a path on a disk.
    pub fn at(path: &Path) -> Result<Option<Self>> {
        let Some((bucket, key)) = split(path) else { return Ok(None) };
        let invalid = |message| Error::new(ErrorKind::InvalidInput, message);
        let is_name = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
        if !bucket.starts_with(char::is_alphanumeric) || !bucket.chars().all(is_name) {
            return Err(invalid("write it as s3://bucket/folder/name"));
        }
        let key = Key::parse(key).map_err(|_| {
            invalid("a key cannot have //, a part . or .., or a control character; name it as s3://bucket/folder/name")
        })?;
        Ok(Some(Self { bucket: Bucket::named(bucket)?, key }))
    }

    pub fn client(&self) -> Arc<AmazonS3> {
        self.bucket.client.clone()
    }

    fn request<With: Clone, T: Send + 'static, Reply: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        with: With,
        send: impl Fn(Arc<AmazonS3>, Key, With) -> Reply,
    ) -> Result<T> {
        let mut cut_answers = 0;
        let mut late_failures = 0;
        loop {
            let started = Instant::now();
            let error = match wait_for(send(self.bucket.client.clone(), self.key.clone(), with.clone()))? {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            // The library tries again by itself, except when an answer other than an object's content is cut off, or
            // when its first try alone has outlasted its time for retries, as a slow transfer does.
            let text = error.to_string();
            let was_only_try = matches!(error, object_store::Error::Generic { .. }) && !text.contains(" retries");
            if text.contains("response body") && cut_answers + 1 < MOST_CUT_ANSWERS {
                cut_answers += 1;
            } else if was_only_try && started.elapsed() > RETRY_PERIOD && late_failures + 1 < MOST_LATE_FAILURES {
                late_failures += 1;
            } else {
                return Err(failure(error));
            }
        }
    }

    fn entry(&self, key: &str, meta: ObjectMeta) -> Entry {
        // Some tools mark a folder with an object whose key ends in a slash.
        let key = key.strip_suffix('/').unwrap_or(key);
        Entry {
            path: format!("{SCHEME}{}/{key}", self.bucket.name).into(),
            size: meta.size,
            modified: meta.last_modified.into(),
            tag: meta.e_tag,
        }
    }

    pub fn head(&self) -> Result<Entry> {
        if self.key.is_root() {
            return Err(ErrorKind::NotFound.into());
        }
        Ok(self.entry(self.key.as_ref(), self.request((), |client, key, ()| async move { client.head(&key).await })?))
    }

    pub fn list(&self) -> Result<Vec<Entry>> {
        let all: Vec<ObjectMeta> = self.request((), |client, key, ()| client.list(Some(&key)).try_collect())?;
        Ok(all.into_iter().map(|meta| self.entry(&listing::decode_key(meta.location.as_ref()), meta)).collect())
    }

    pub fn ranges(&self, ranges: Vec<Range<u64>>) -> Result<Vec<Bytes>> {
        let fetch = |client: Arc<AmazonS3>, key: Key, ranges: Vec<Range<u64>>| async move {
            // A short answer is padded here and refused below, since the library can panic on it.
            let is_short = AtomicBool::new(false);
            let get = |range: Range<u64>| async {
                let length = (range.end - range.start) as usize;
                let bytes = client.get_range(&key, range).await?;
                is_short.fetch_or(bytes.len() != length, Ordering::Relaxed);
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
        let options = GetOptions::new().with_range(Some(range)).with_if_match(tag);
        let fetch = |client: Arc<AmazonS3>, key: Key, options: GetOptions| async move {
            client.get_opts(&key, options).await?.bytes().await
        };
        let started = Instant::now();
        let reply = spawn(fetch(self.bucket.client.clone(), self.key.clone(), options.clone()));
        let object = self.clone();
        move || match reply()? {
            // The library's time for retries may have gone on a slow transfer.
            Err(object_store::Error::Generic { .. }) if started.elapsed() > RETRY_PERIOD => {
                object.request(options, fetch)
            }
            other => other.map_err(failure),
        }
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
        let to = (self.bucket.name == other.bucket.name).then(|| other.key.clone()).ok_or(ErrorKind::CrossesDevices)?;
        self.request(to, |client, key, to| async move { client.copy(&key, &to).await })
    }

    pub fn delete(&self) -> Result<()> {
        let delete_one = || {
            let object = self.clone();
            wait_for(async move { object.bucket.delete_one(&object.key).await })?
        };
        if self.bucket.lacks_bulk_delete.load(Ordering::Relaxed) {
            return delete_one();
        }
        // Stores refuse a bulk delete in many ways. That a plain one then works is the only sure sign.
        let Err(refusal) = self.request((), |client, key, ()| async move { client.delete(&key).await }) else {
            return Ok(());
        };
        match delete_one() {
            Ok(()) => {
                self.bucket.lacks_bulk_delete.store(true, Ordering::Relaxed);
                Ok(())
            }
            Err(cause) if cause.kind() == ErrorKind::NotFound || refusal.kind() == ErrorKind::NotFound => Err(cause),
            Err(_) => Err(refusal),
        }
    }
}
