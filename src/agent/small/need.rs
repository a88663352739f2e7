//! Decides whether a request takes a command at all.

use super::recipes::Nearest;
use super::wording::{Name, Words};

/// A recipe that fits less does not make a request one about this machine.
const TELLING_FIT: f32 = 0.95;
/// One that fits less has only a word or two in common with it.
const CHANCE_FIT: f32 = 0.55;

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// The user said to run nothing.
    Words,
    /// The model decides whether it takes a command.
    #[default]
    Unknown,
    Answer,
    Change,
    Command,
}

/// What a request is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    /// As in "How do I delete a branch?"
    HowThingsWork,
    /// Left to choose, a small model answers "How many continents are there?" by counting a file's lines.
    Trivia,
    ThisMachine,
    Unclear,
}

pub struct Sort {
    pub need: Need,
    pub subject: Subject,
    /// A question that may be about this machine is not for the web, whatever its subject.
    pub is_for_the_web: bool,
}

pub fn sort(request: &str, names: &[Name], nearest: &Nearest, guided: bool, words: &Words) -> Sort {
    let fit = nearest.recipes.first().map_or(0.0, |recipe| recipe.fit);
    let seems_local = words.may_be_about_this_machine(request) || fit >= TELLING_FIT;
    let has_no_recipe = guided && fit < CHANCE_FIT && !words.is_of_the_moment(request);
    let is_off_topic = (nearest.is_off_topic || has_no_recipe) && words.asks_for_a_fact(request);
    let may_be_a_sum = request.contains(|c: char| c.is_ascii_digit()) && !has_no_recipe;
    let subject = match () {
        () if guided && names.is_empty() && words.is_general(request) => Subject::HowThingsWork,
        () if !names.is_empty() || words.is_about_this_machine(request) => Subject::ThisMachine,
        () if is_off_topic && !may_be_a_sum => Subject::Trivia,
        () if seems_local && !is_off_topic => Subject::ThisMachine,
        () => Subject::Unclear,
    };
    let need = match () {
        () if words.forbids_commands(request) => Need::Words,
        () if subject != Subject::ThisMachine => Need::Unknown,
        () if words.only_asks(request) => Need::Answer,
        () if words.wants_change(request) => Need::Change,
        () => Need::Command,
    };
    let is_elsewhere = subject == Subject::HowThingsWork || (subject != Subject::ThisMachine && !seems_local);
    Sort { need, subject, is_for_the_web: is_elsewhere && words.is_question(request) }
}
