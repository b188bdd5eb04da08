//! What can be done to what, in Kafka's numbers, and how an API states which of it it needs.

use std::ops::BitOr;

use kafka_protocol::ResponseError;

/// The name of the one resource of type [`ResourceType::Cluster`].
pub const CLUSTER_NAME: &str = "kafka-cluster";

/// Declares an enum whose variants have numbers on the wire.
macro_rules! coded {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident = $code:literal),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($variant = $code),*
        }

        impl $name {
            pub const EACH: &[Self] = &[$(Self::$variant),*];

            pub fn from_code(code: i8) -> Option<Self> {
                Self::EACH.iter().copied().find(|&it| it as i8 == code)
            }
        }
    )*};
}

coded! {
    ResourceType {
        Topic = 2, Group = 3, Cluster = 4, TransactionalId = 5, DelegationToken = 6, User = 7,
    }

    /// `All` stands only in ACLs.
    AclOperation {
        All = 2, Read = 3, Write = 4, Create = 5, Delete = 6, Alter = 7, Describe = 8,
        ClusterAction = 9, DescribeConfigs = 10, AlterConfigs = 11, IdempotentWrite = 12,
        CreateTokens = 13, DescribeTokens = 14, TwoPhaseCommit = 15,
    }

    /// How an ACL names resources. The literal name `*` stands for all.
    PatternType { Literal = 3, Prefixed = 4 }

    Permission { Deny = 2, Allow = 3 }
}

impl ResourceType {
    /// The error for a client that lacks a right on a resource of this type.
    pub fn denial(self) -> ResponseError {
        match self {
            Self::Topic => ResponseError::TopicAuthorizationFailed,
            Self::Group => ResponseError::GroupAuthorizationFailed,
            Self::Cluster => ResponseError::ClusterAuthorizationFailed,
            Self::TransactionalId => ResponseError::TransactionalIdAuthorizationFailed,
            Self::DelegationToken | Self::User => ResponseError::DelegationTokenAuthorizationFailed,
        }
    }

    /// Those that mean something for it.
    pub fn operations(self) -> Operations {
        use AclOperation::*;
        Operations::of(match self {
            Self::Topic => {
                &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs]
            }
            Self::Group => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
            Self::Cluster => &[
                Create,
                Alter,
                Describe,
                ClusterAction,
                DescribeConfigs,
                AlterConfigs,
                IdempotentWrite,
            ],
            Self::TransactionalId => &[Write, Describe, TwoPhaseCommit],
            Self::DelegationToken => &[Describe],
            Self::User => &[CreateTokens, DescribeTokens],
        })
    }
}

/// A set, as replies carry it: an operation's number is the position of its bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operations(pub u16);

impl Operations {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u16::MAX);

    pub fn of(operations: &[AclOperation]) -> Self {
        Self(operations.iter().fold(0, |bits, &operation| bits | 1 << operation as u16))
    }

    #[inline]
    pub fn contains(self, operation: AclOperation) -> bool {
        self.0 & 1 << operation as u16 != 0
    }

    pub fn without(self, others: Self) -> Self {
        Self(self.0 & !others.0)
    }
}

impl BitOr for Operations {
    type Output = Self;

    fn bitor(self, others: Self) -> Self {
        Self(self.0 | others.0)
    }
}

/// What a request needs of its sender, when there is an authorizer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Needs {
    Nothing,
    /// This operation on the cluster. Without it the request never reaches its handler.
    OnCluster(AclOperation),
    /// Rights on what the request names, which its handler asks for. It is refused any other.
    Rights(&'static [(AclOperation, ResourceType)]),
}

impl Needs {
    #[inline]
    pub fn includes(self, operation: AclOperation, on: ResourceType) -> bool {
        match self {
            Self::Nothing => false,
            Self::OnCluster(needed) => (needed, ResourceType::Cluster) == (operation, on),
            Self::Rights(rights) => rights.contains(&(operation, on)),
        }
    }
}
