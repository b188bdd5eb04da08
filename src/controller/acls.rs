//! Pure: adding and removing ACLs.

use kafka_protocol::ResponseError;

use super::Draft;
use super::draft::invalid_request;
use crate::metadata::{Acl, Record};
use crate::protocol::ApiError;
use crate::security::acl::Filter;
use crate::types::limits::{MAX_ACL_BYTES, MAX_ACL_VISITS_PER_DELETION, MAX_DELETED_ACL_BYTES};

/// All or none. One that is there already counts as added.
pub fn create(draft: &mut Draft, acls: Vec<Acl>) -> Result<(), ApiError> {
    for acl in acls {
        if draft.image().acls().contains(&acl) {
            continue;
        }
        if draft.image().acls().weight_bytes() + acl.weight_bytes() > MAX_ACL_BYTES {
            draft.discard();
            let message = format!("The cluster's ACLs would exceed {} MiB.", MAX_ACL_BYTES >> 20);
            return Err(ApiError::new(ResponseError::PolicyViolation, message));
        }
        draft.add(Record::AddAcl { acl });
    }
    Ok(())
}

/// Returns the ACLs that each filter matched. An ACL may be among those of several.
pub fn delete(draft: &mut Draft, filters: &[Filter]) -> Result<Vec<Vec<Acl>>, ApiError> {
    let (mut matches, mut visits, mut matched_bytes) = (Vec::new(), 0, 0);
    for filter in filters {
        let selected = filter.select(draft.image().acls(), &mut visits);
        matched_bytes += selected.iter().map(|acl| acl.weight_bytes()).sum::<usize>();
        if visits > MAX_ACL_VISITS_PER_DELETION || matched_bytes > MAX_DELETED_ACL_BYTES {
            return Err(invalid_request(
                "The filters concern too many ACLs. Delete fewer at once.",
            ));
        }
        matches.push(Vec::from_iter(selected.into_iter().cloned()));
    }
    for acl in matches.iter().flatten() {
        if draft.image().acls().contains(acl) {
            draft.add(Record::RemoveAcl { acl: acl.clone() });
        }
    }
    Ok(matches)
}
