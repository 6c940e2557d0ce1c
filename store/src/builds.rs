//! Finding the runs that another build of Brink made.

use std::collections::BTreeSet;

use brink_common::experiment::Row;
use brink_common::{RunId, counted};

use crate::{Build, StoreError, Survey};

impl Survey<'_> {
    /// Whether any other build has had a part in the run.
    pub fn is_tainted(&self, id: &RunId, build: &Build) -> Result<bool, StoreError> {
        Ok(self.builds(id)?.iter().any(|other| other != build))
    }

    /// Says which of the rows another build worked on last, if any.
    pub fn made_elsewhere<'a>(
        &self,
        rows: impl Iterator<Item = Row<'a>>,
        build: &Build,
    ) -> Result<Option<String>, StoreError> {
        let (mut count, mut methods) = (0, BTreeSet::new());
        for row in rows {
            if self.builds(row.id)?.last().is_some_and(|last| last != build) {
                count += 1;
                methods.insert(row.method.name.as_str());
            }
        }
        let (runs, methods) = (counted(count, "run"), Vec::from_iter(methods).join(", "));
        let found = format!("another build of Brink made {runs} of {methods}");
        Ok((count > 0).then_some(found))
    }
}
