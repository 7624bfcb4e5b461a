//! A bucket's client for a library that asks for an `ObjectStore`, with our credentials, retries and timeouts.

use std::fmt;
use std::io;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future};
use object_store::aws::AmazonS3;
use object_store::path::Path as Key;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use super::listing;
use super::object::Object;

/// The store that holds an object, for reading only; `None` for a path on a disk.
pub fn object_store(path: &Path) -> io::Result<Option<Arc<dyn ObjectStore>>> {
    Ok(Object::at(path)?.map(|object| Arc::new(Lent(object.client())) as _))
}

#[derive(Debug)]
struct Lent(Arc<AmazonS3>);

impl fmt::Display for Lent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

fn refused<T>() -> Result<T> {
    Err(Error::NotSupported { source: "this store only lists and reads objects".into() })
}

/// Undoes what the transport does to the keys of a listing. One that is no path is left out.
fn decoded(listed: BoxStream<'static, Result<ObjectMeta>>) -> BoxStream<'static, Result<ObjectMeta>> {
    let decode = |meta: ObjectMeta| {
        let key = Key::parse(listing::decode_key(meta.location.as_ref())).ok();
        future::ok(key.map(|location| ObjectMeta { location, ..meta }))
    };
    listed.try_filter_map(decode).boxed()
}

#[async_trait]
impl ObjectStore for Lent {
    async fn get_opts(&self, key: &Key, options: GetOptions) -> Result<GetResult> {
        self.0.get_opts(key, options).await
    }

    fn list(&self, prefix: Option<&Key>) -> BoxStream<'static, Result<ObjectMeta>> {
        decoded(self.0.list(prefix))
    }

    fn list_with_offset(&self, prefix: Option<&Key>, offset: &Key) -> BoxStream<'static, Result<ObjectMeta>> {
        decoded(self.0.list_with_offset(prefix, offset))
    }

    async fn list_with_delimiter(&self, _: Option<&Key>) -> Result<ListResult> {
        refused()
    }

    async fn put_opts(&self, _: &Key, _: PutPayload, _: PutOptions) -> Result<PutResult> {
        refused()
    }

    async fn put_multipart_opts(&self, _: &Key, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        refused()
    }

    fn delete_stream(&self, keys: BoxStream<'static, Result<Key>>) -> BoxStream<'static, Result<Key>> {
        keys.map(|_| refused()).boxed()
    }

    async fn copy_opts(&self, _: &Key, _: &Key, _: CopyOptions) -> Result<()> {
        refused()
    }
}
