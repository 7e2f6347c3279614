//! The parts of a problem: what it states, what it asks, and its answer options.

use std::ops::Range;

use super::{
    Role,
    plain::{Plain, SUB},
};

/// What stands where the answer goes.
const QUESTIONS: [&str; 8] = ["_", "()", "多大", "多少", "多长", "多远", "多高", "几"];
/// Words that may come between an asked symbol and its question or the end of its clause.
const FILLERS: [&str; 26] = [
    "的",
    "大小",
    "最大值",
    "最小值",
    "最大",
    "最小",
    "取值",
    "范围",
    "值",
    "表达式",
    "至少",
    "至多",
    "分别",
    "各",
    "应",
    "该",
    "约",
    "大约",
    "可能",
    "为",
    "是",
    "等于",
    "有",
    "=",
    "≈",
    "之比",
];

/// Where a glyph stands.
#[derive(Clone, Copy, Default, PartialEq)]
enum Part {
    #[default]
    Statement,
    /// The rest of a clause after 求.
    Request,
    /// A later clause under the same 求, which may ask or may add a condition.
    RequestList,
    /// After the empty brackets of a question whose options could not be told apart.
    Trailer,
    Option(char),
}

/// The part that each glyph belongs to.
pub struct Layout {
    parts: Vec<Part>,
}

impl Layout {
    /// Finds the parts, and blanks the options' letters so that `2mB.3m` does not read as a formula.
    pub fn take(plain: &mut Plain) -> Self {
        let mut markers = option_markers(plain).into_iter().peekable();
        let mut parts = Vec::with_capacity(plain.len());
        let (mut part, mut listing, mut aside) = (Part::Statement, false, false);
        for at in 0..plain.len() {
            let char = plain.at(at);
            let numbered =
                char == '(' && plain.at(at + 1).is_ascii_digit() && plain.at(at + 2) == ')';
            if markers.next_if_eq(&at).is_some() {
                plain.blank(at..at + 2);
                (part, listing) = (Part::Option(char), false);
            } else if numbered {
                part = if listing { Part::RequestList } else { Part::Statement };
            } else if !matches!(part, Part::Option(_)) {
                if plain.follows(at, &["求", "计算", "估算"])
                    && !plain.follows(at, &["要求", "需求"])
                {
                    (part, listing) = (Part::Request, listing || ":(①".contains(char));
                } else if plain.follows(at, &["()"]) {
                    part = Part::Trailer;
                } else if "。;?".contains(char) {
                    part = if listing { Part::RequestList } else { Part::Statement };
                } else if part == Part::Request && ",，".contains(char) {
                    part = Part::RequestList;
                }
            }
            // Brackets hold constants and the letters to answer in.
            aside = char == '(' || (aside && char != ')');
            parts.push(if aside && !matches!(part, Part::Option(_)) {
                Part::Statement
            } else {
                part
            });
        }
        Self { parts }
    }

    /// The role of the entity in `range`, and its option's letter.
    pub fn role(
        &self,
        plain: &Plain,
        range: &Range<usize>,
        is_symbol: bool,
        has_number: bool,
    ) -> (Option<Role>, Option<char>) {
        // The labelling rules mark a noun or a question word only where it is asked for.
        let is_word = range.clone().all(|at| plain.at(at) > '\u{3000}');
        let is_value = has_number && plain.skip(range.start, &["第", "百分之几"]).is_none();
        let role = match self.parts.get(range.start).copied().unwrap_or_default() {
            Part::Option(letter) => return (Some(Role::Option), Some(letter)),
            _ if range.is_empty() => None,
            _ if is_word && !is_value => Some(Role::Asked),
            Part::Trailer => None,
            part if is_symbol => symbol_role(plain, range, part),
            _ => Some(Role::Given),
        };
        (role, None)
    }
}

fn symbol_role(plain: &Plain, range: &Range<usize>, part: Part) -> Option<Role> {
    let tail =
        std::iter::successors(Some(range.end), |&at| plain.skip(at, &FILLERS)).take(8).last()?;
    let next = plain.at(tail);
    let is_stated = "为是=以取".contains(plain.before(range.start, 1));
    let is_listed = "和及与、".contains(next) || plain.has(tail, "以及");
    let is_last = "。.;?(\0".contains(next);
    match part {
        _ if is_stated => Some(Role::Given),
        _ if plain.skip(tail, &QUESTIONS).is_some() => Some(Role::Asked),
        Part::Request if is_listed || is_last || ",，".contains(next) => Some(Role::Asked),
        Part::RequestList if is_last => Some(Role::Asked),
        Part::RequestList if is_listed || ",，".contains(next) => None,
        // The first of `t1与t2之比为__` is asked with the second, if either is.
        _ if (is_listed || next == ':') && clause_asks(plain, tail) => None,
        _ => Some(Role::Given),
    }
}

fn clause_asks(plain: &Plain, start: usize) -> bool {
    (start..start + 24)
        .take_while(|&at| !",，。;".contains(plain.at(at)))
        .any(|at| plain.skip(at, &QUESTIONS).is_some())
}

/// The positions of the letters in each run of `A.` `B.` `C.` and so on.
fn option_markers(plain: &Plain) -> Vec<usize> {
    let (mut markers, mut run) = (Vec::new(), Vec::<usize>::new());
    let mut finish = |run: &mut Vec<usize>| {
        // Two letters alone are as likely to be bodies at the ends of sentences.
        if run.len() > 2
            || run.first().is_some_and(|&first| plain.follows(first, &["()"]) && run.len() == 2)
        {
            markers.extend_from_slice(run);
        }
        run.clear();
    };
    for at in 0..plain.len() {
        let (letter, mark) = (plain.at(at), plain.at(at + 1));
        let lists_bodies = mark == '、' && plain.at(at + 2).is_ascii_uppercase();
        if !('A'..='F').contains(&letter) || !".、:)".contains(mark) || lists_bodies {
            continue;
        }
        let before = plain.before(at, 1);
        let stands_alone = plain.spaced(at) || !(before.is_alphanumeric() || before.is_control());
        let opens = stands_alone && (mark == '.' || !"、,，".contains(before)) || at == 0;
        if letter == 'A' && opens {
            finish(&mut run);
            run.push(at);
        } else if run.first().is_some_and(|&first| plain.at(first + 1) == mark)
            && letter as usize == 'A' as usize + run.len()
            && before != SUB
        {
            run.push(at);
        }
    }
    finish(&mut run);
    markers
}
