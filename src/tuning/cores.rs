//! Sets of cores, in the kernel's two notations.

use super::Machine;

/// The most that a kernel can be built for.
const MOST_CORES: usize = 8192;

pub fn online(machine: &Machine) -> Vec<usize> {
    machine.value("/sys/devices/system/cpu/online").map_or_else(Vec::new, |list| parse_list(&list))
}

/// Reads `0-3,8`.
pub fn parse_list(list: &str) -> Vec<usize> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<usize>().ok()?..=last.parse().ok().filter(|&last| last < MOST_CORES)?)
    };
    list.split(',').filter_map(range).flatten().collect()
}

/// Hexadecimal words of 32 cores each, the highest first.
pub fn mask(cores: impl IntoIterator<Item = usize>) -> String {
    let mut words = vec![0_u32];
    for core in cores {
        words.resize(words.len().max(core / 32 + 1), 0);
        words[core / 32] |= 1 << (core % 32);
    }
    let words: Vec<_> = words.iter().rev().map(|word| format!("{word:08x}")).collect();
    shorten_mask(&words.join(","))
}

/// Drops the zeros with which the kernel pads a mask to the number of possible cores.
pub fn shorten_mask(mask: &str) -> String {
    let digits = mask.trim_start_matches(['0', ',']);
    if digits.is_empty() { "0" } else { digits }.to_owned()
}
