//! What a client may do, as the bit sets that replies carry. With no authorizer, it may do anything.

/// The numbers are Kafka's, and each is the position of a bit.
#[derive(Clone, Copy)]
enum Operation {
    Read = 3,
    Write,
    Create,
    Delete,
    Alter,
    Describe,
    ClusterAction,
    DescribeConfigs,
    AlterConfigs,
    IdempotentWrite,
}

use Operation::*;

const NOT_ASKED: i32 = i32::MIN;

pub fn on_topic(asked: bool) -> i32 {
    bits(asked, &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs])
}

pub fn on_group(asked: bool) -> i32 {
    bits(asked, &[Read, Delete, Describe, DescribeConfigs, AlterConfigs])
}

pub fn on_cluster(asked: bool) -> i32 {
    bits(
        asked,
        &[Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite],
    )
}

fn bits(asked: bool, operations: &[Operation]) -> i32 {
    if asked { operations.iter().map(|&operation| 1 << operation as i32).sum() } else { NOT_ASKED }
}
