//! What must hold for any bytes that a parser is given. The fuzzer and the seeded tests share these.

mod batches;
mod frames;
mod indexes;
mod jaas;
mod journal;
mod oauth;
mod produce;
mod scram;
mod shard;

pub struct Target {
    pub name: &'static str,
    /// Inputs that go deep, to start from.
    pub samples: fn() -> Vec<Vec<u8>>,
    /// Panics on a bug.
    pub check: fn(&[u8]),
}

pub const TARGETS: &[Target] = &[
    Target { name: "frames", samples: frames::samples, check: frames::check },
    Target { name: "produce", samples: produce::samples, check: produce::check },
    Target { name: "batches", samples: batches::samples, check: batches::check },
    Target { name: "scram", samples: scram::samples, check: scram::check },
    Target { name: "jaas", samples: jaas::samples, check: jaas::check },
    Target { name: "oauth", samples: oauth::samples, check: oauth::check },
    Target { name: "journal", samples: journal::samples, check: journal::check },
    Target { name: "indexes", samples: indexes::samples, check: indexes::check },
];
