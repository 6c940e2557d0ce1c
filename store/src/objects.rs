//! Reads and writes whole objects by path. No other module makes requests to `object_store`.

use std::path::PathBuf;
use std::sync::Arc;

use brink_common::BadInput;
use bytes::Bytes;
use futures::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};

use crate::s3;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum StoreError {
    /// The store could not be read or written. It may work again later.
    #[error("{0}")]
    Unavailable(String),
    /// What is stored rules the request out.
    #[error(transparent)]
    Refused(#[from] BadInput),
    /// A stored file is not as it was written.
    #[error("{0}")]
    Damaged(String),
}

/// One experiment's files.
#[derive(Clone, Debug)]
pub struct Store {
    objects: Arc<dyn ObjectStore>,
    /// The same objects without `fsync`, for what is cheap to lose.
    unsynced: Arc<dyn ObjectStore>,
    /// The folder or URL, as the user wrote it.
    location: String,
    pub(crate) directory: Option<PathBuf>,
}

impl Store {
    /// Opening creates nothing: the folder is made by the first write.
    pub fn open(location: &str) -> Result<Self, StoreError> {
        if let Some(rest) = location.strip_prefix(s3::SCHEME) {
            return Ok(Self::remote(s3::open(rest)?, location));
        }
        if location.contains("://") {
            return Err(BadInput("a store is a folder or s3://BUCKET/PREFIX".to_string()).into());
        }
        let refuse = |error: &dyn std::error::Error| BadInput(format!("{location}: {error}"));
        let directory = std::path::absolute(location).map_err(|error| refuse(&error))?;
        let directory = canonicalize_existing(&directory).map_err(|error| refuse(&error))?;
        if directory.is_file() {
            return Err(BadInput(format!("{location} is a file, not a folder")).into());
        }
        let prefix = Path::from_absolute_path(&directory).map_err(|error| refuse(&error))?;
        let under_prefix =
            |disk| Arc::new(object_store::prefix::PrefixStore::new(disk, prefix.clone()));
        Ok(Self {
            objects: under_prefix(LocalFileSystem::new().with_fsync(true)),
            unsynced: under_prefix(LocalFileSystem::new()),
            location: location.trim_end_matches('/').to_string(),
            directory: Some(directory),
        })
    }

    fn remote(objects: Arc<dyn ObjectStore>, location: &str) -> Self {
        let location = location.trim_end_matches('/').to_string();
        Self { unsynced: objects.clone(), objects, location, directory: None }
    }

    /// Opens the store in one of this one's folders. `name` must be safe in a path.
    pub(crate) fn child(&self, name: &str) -> Result<Self, StoreError> {
        if self.directory.is_some() {
            return Self::open(&self.describe(name));
        }
        let prefix = Path::parse(name).map_err(|error| BadInput(error.to_string()))?;
        let objects = object_store::prefix::PrefixStore::new(self.objects.clone(), prefix);
        Ok(Self::remote(Arc::new(objects), &self.describe(name)))
    }

    /// Lists the names of the top-level folders.
    pub(crate) fn folders(&self) -> Result<Vec<String>, StoreError> {
        let listed = self.block_on(self.objects.list_with_delimiter(None));
        let folders = listed.map_err(|error| self.unavailable("list", "", &error))?.common_prefixes;
        Ok(folders.into_iter().map(String::from).collect())
    }

    pub fn location(&self) -> &str {
        &self.location
    }

    /// Returns a path as the user would write it.
    pub fn describe(&self, path: &str) -> String {
        format!("{}/{path}", self.location)
    }

    pub fn get(&self, path: &str) -> Result<Option<Bytes>, StoreError> {
        let read = async { self.objects.get(&Path::from(path)).await?.bytes().await };
        match self.block_on(read) {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            other => other.map(Some).map_err(|error| self.unavailable("read", path, &error)),
        }
    }

    pub(crate) fn exists(&self, path: &str) -> Result<bool, StoreError> {
        Ok(self.size(path)?.is_some())
    }

    /// Returns an object's size in bytes, or `None` if it does not exist.
    pub(crate) fn size(&self, path: &str) -> Result<Option<u64>, StoreError> {
        match self.block_on(self.objects.head(&Path::from(path))) {
            Ok(metadata) => Ok(Some(metadata.size)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(self.unavailable("read", path, &error)),
        }
    }

    /// The object appears whole or not at all, and is on disk when this returns.
    pub fn put(&self, path: &str, bytes: Vec<u8>) -> Result<(), StoreError> {
        self.put_to(&self.objects, path, bytes)
    }

    pub(crate) fn put_unsynced(&self, path: &str, bytes: Vec<u8>) -> Result<(), StoreError> {
        self.put_to(&self.unsynced, path, bytes)
    }

    /// Creates an object atomically. Returns false, with nothing written, if the object exists.
    pub(crate) fn create(&self, path: &str, bytes: Vec<u8>) -> Result<bool, StoreError> {
        let location = Path::from(path);
        match self.block_on(self.objects.put_opts(&location, bytes.into(), PutMode::Create.into()))
        {
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            other => other.map(|_| true).map_err(|error| self.unavailable("write", path, &error)),
        }
    }

    pub(crate) fn delete(&self, path: &str) -> Result<(), StoreError> {
        match self.block_on(self.objects.delete(&Path::from(path))) {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            other => other.map_err(|error| self.unavailable("delete", path, &error)),
        }
    }

    /// Deletes the half-written files that a killed writer left below `folder`. `object_store`
    /// names them `NAME#NUMBER`, and neither lists nor deletes them.
    pub(crate) fn remove_partial_files(&self, folder: &str) {
        let Some(directory) = &self.directory else { return };
        for entry in walkdir::WalkDir::new(directory.join(folder)).into_iter().flatten() {
            if entry.file_name().as_encoded_bytes().contains(&b'#') {
                // At worst some space stays taken.
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }

    /// Lists the path of every object below `folder`, in no order.
    pub(crate) fn list(&self, folder: &str) -> Result<Vec<String>, StoreError> {
        let paths =
            self.objects.list(Some(&Path::from(folder))).map_ok(|meta| meta.location.into());
        self.block_on(paths.try_collect()).map_err(|error| self.unavailable("list", folder, &error))
    }

    /// Reports only the innermost cause, which is the one that helps: "No space left on device".
    pub(crate) fn unavailable(
        &self,
        verb: &str,
        path: &str,
        error: &dyn std::error::Error,
    ) -> StoreError {
        let cause =
            std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
        // S3 explains itself in several lines of XML.
        let cause: String = cause.to_string().replace('\n', " ").chars().take(300).collect();
        StoreError::Unavailable(format!("cannot {verb} {}: {cause}", self.describe(path)))
    }

    fn put_to(
        &self,
        objects: &dyn ObjectStore,
        path: &str,
        bytes: Vec<u8>,
    ) -> Result<(), StoreError> {
        let written = self.block_on(objects.put(&Path::from(path), bytes.into()));
        written.map(drop).map_err(|error| self.unavailable("write", path, &error))
    }

    fn block_on<T>(&self, operation: impl Future<Output = T>) -> T {
        match self.directory {
            Some(_) => futures::executor::block_on(operation),
            None => s3::RUNTIME.block_on(operation),
        }
    }
}

/// Resolves links and `..` in the part of an absolute path that exists.
fn canonicalize_existing(path: &std::path::Path) -> std::io::Result<PathBuf> {
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Err(error), Some((parent, name))) if error.kind() == std::io::ErrorKind::NotFound => {
            Ok(canonicalize_existing(parent)?.join(name))
        }
        (outcome, _) => outcome,
    }
}
