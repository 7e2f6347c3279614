//! A grid of systems, datasets and seeds, and the tables of its results.

mod data;
mod file;
mod markdown;
mod measure;
mod record;
mod spreadsheet;
mod summary;

use std::{
    cell::OnceCell,
    collections::BTreeMap,
    fs,
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
    time::Instant,
};

use regex::Regex;

use self::{
    data::Data,
    file::ExperimentFile,
    record::{Recipe, Record, Results},
    summary::{Row, Section},
};
use crate::{
    Config, Error, ErrorKind, Result,
    device::Hardware,
    train::{Series, Stop},
};

/// Where an experiment takes place, and which of its runs.
#[derive(Clone, Debug, Default)]
pub struct ExperimentOptions {
    /// The folder for results and tables. Experiments that share one share their equal runs.
    pub out: PathBuf,
    /// Patterns of the form `SYSTEM[/DATASET[/SEED]]`, with `*` for any text. None means every run.
    pub only: Vec<String>,
    /// Trains nothing: checks the data, and writes the tables of the results so far.
    pub no_train: bool,
    /// The device or devices, and the precision.
    pub hardware: Hardware,
    /// Lets another thread stop the work.
    pub stop: Stop,
}

/// What became of the chosen runs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// The main scores, as Markdown.
    pub overview: String,
    /// The Markdown file with all the tables. The CSV files lie beside it.
    pub tables: PathBuf,
    /// The runs that failed, each as `SYSTEM/DATASET/SEED`.
    pub failed: Vec<String>,
    /// The runs that are not finished, because another process has them or none was trained.
    pub pending: Vec<String>,
}

/// An experiment whose settings have been checked.
pub struct Experiment {
    file: ExperimentFile,
    /// By dataset, then by system.
    configs: Vec<Vec<Config>>,
    /// Each is read when it is first needed.
    data: Vec<OnceCell<Result<Data>>>,
}

/// A place in the grid.
#[derive(Clone, Copy)]
struct Run {
    system: usize,
    dataset: usize,
    seed: u32,
}

impl Experiment {
    /// Reads an experiment's file. Each of `changes` sets a key of that file, such as `seeds`, or a
    /// setting of every system.
    pub fn read(path: &Path, changes: &[(&str, &str)]) -> Result<Self> {
        let file = ExperimentFile::read(path, changes)?;
        let configs = |dataset| file.systems.iter().map(|it| file.config(it, dataset)).collect();
        let configs = file.datasets.iter().map(configs).collect::<Result<_>>()?;
        Ok(Self { configs, data: file.datasets.iter().map(|_| OnceCell::new()).collect(), file })
    }

    /// Makes the runs that have no result yet, and brings the tables up to date after each. A run
    /// that fails is logged, and the others go on.
    pub fn run(&self, options: &ExperimentOptions) -> Result<Outcome> {
        let runs = self.choose(&options.only)?;
        let results = Results::open(options.out.join("results"))?;
        // Faults in the data should show now, not after hours.
        let (runs, unreadable): (Vec<Run>, Vec<Run>) =
            runs.into_iter().partition(|run| self.data(run.dataset).is_some());
        let mut failed: Vec<String> = unreadable.into_iter().map(|run| self.name(run)).collect();
        let (mut series, mut pending) = (None, Vec::new());
        for (index, &run) in runs.iter().enumerate() {
            let Some(data) = self.data(run.dataset) else { continue };
            let (name, recipe) = (self.name(run), self.recipe(run, data, options));
            let key = recipe.key();
            let is_wanted = !options.no_train && !results.has(&key);
            let claim = is_wanted.then(|| results.claim(&key)).transpose()?.flatten();
            // Another process may have finished it just before the claim.
            if claim.is_none() || results.has(&key) {
                pending.push((name, key));
                continue;
            }
            let series = match &mut series {
                Some(series) => series,
                None => series.insert(Series::new(&options.hardware, options.stop.clone())?),
            };
            log::info!("run {} of {}: {name}", index + 1, runs.len());
            let attempt = || self.attempt(run, data, recipe, series, &results, &options.out);
            match catch_unwind(AssertUnwindSafe(attempt)) {
                Ok(Ok(())) => {
                    // A spreadsheet may have one of them open, which is no reason to stop.
                    let written = self.write_tables(&results, options);
                    written.err().into_iter().for_each(|error| log::warn!("{error}"));
                }
                Ok(Err(error)) if error.kind() == ErrorKind::Interrupted => return Err(error),
                failure => {
                    let cause = failure.ok().and_then(Result::err).map(|error| error.to_string());
                    log::error!("{name} failed: {}", cause.as_deref().unwrap_or("it panicked"));
                    failed.push(name);
                }
            }
        }
        let pending = pending.into_iter().filter(|(_, key)| !results.has(key));
        let pending = pending.map(|(name, _)| name).collect();
        Ok(Outcome { failed, pending, ..self.write_tables(&results, options)? })
    }

    /// Seed by seed, so that work cut short still covers every system.
    fn choose(&self, patterns: &[String]) -> Result<Vec<Run>> {
        let mut runs = Vec::new();
        for &seed in &self.file.seeds {
            for (dataset, systems) in self.configs.iter().enumerate() {
                runs.extend((0..systems.len()).map(|system| Run { system, dataset, seed }));
            }
        }
        let compile = |pattern: &String| {
            let literals: Vec<String> = pattern.split('*').map(regex::escape).collect();
            let regex = Regex::new(&format!("(?i)^{}(/|$)", literals.join("[^/]*")))
                .map_err(Error::usage)?;
            if runs.iter().any(|&run| regex.is_match(&self.name(run))) {
                return Ok(regex);
            }
            Err(Error::usage(format!("no run matches {pattern:?}")).with_help(format!(
                "write SYSTEM, SYSTEM/DATASET or SYSTEM/DATASET/SEED, with * for any text; \
                 the first run is {:?}",
                self.name(runs[0])
            )))
        };
        let regexes: Vec<Regex> = patterns.iter().map(compile).collect::<Result<_>>()?;
        runs.retain(|&run| {
            regexes.is_empty() || regexes.iter().any(|regex| regex.is_match(&self.name(run)))
        });
        Ok(runs)
    }

    fn names(&self, run: Run) -> [&String; 2] {
        let file = &self.file;
        [&file.systems[run.system].name, &file.datasets[run.dataset].name].map(|it| it.get_ref())
    }

    fn name(&self, run: Run) -> String {
        let [system, dataset] = self.names(run);
        format!("{system}/{dataset}/{}", run.seed)
    }

    /// `None` if it can't be read, which is logged once.
    fn data(&self, dataset: usize) -> Option<&Data> {
        let entry = &self.file.datasets[dataset];
        let load = || {
            let data = entry.load(self.file.test);
            data.inspect_err(|error| log::error!("dataset {}: {error}", entry.name))
        };
        self.data[dataset].get_or_init(load).as_ref().ok()
    }

    fn config(&self, run: Run) -> Config {
        let mut config = self.configs[run.dataset][run.system].clone();
        config.training.seed = run.seed;
        config
    }

    fn recipe(&self, run: Run, data: &Data, options: &ExperimentOptions) -> Recipe {
        Recipe {
            settings: self.config(run).departures(),
            data: data.fingerprints.clone(),
            precision: options.hardware.precision.to_string(),
            keep_model: self.file.keep_models,
            one_at_a_time: self.file.one_at_a_time,
        }
    }

    fn attempt(
        &self,
        run: Run,
        data: &Data,
        recipe: Recipe,
        series: &Series,
        results: &Results,
        out: &Path,
    ) -> Result<()> {
        let (start, name) = (Instant::now(), self.name(run));
        let plain = name.chars().take(60).map(|c| if c.is_alphanumeric() { c } else { '-' });
        let folder =
            out.join("models").join(format!("{}-{}", String::from_iter(plain), recipe.key()));
        let keep = recipe.keep_model;
        let mut trial = series.train(&self.config(run), &data.splits, &folder, keep)?;
        let measured = measure::measure(&trial.tagger, data, recipe.one_at_a_time)?;
        let mut summary = String::new();
        for (set, scored) in &measured.sets {
            summary += &format!("{set} F1 {:.2}, ", 100.0 * scored.scores.micro.f1);
            trial.model.card.scores.insert(set.clone(), scored.scores.clone());
        }
        if keep {
            series.save(&trial, &folder)?;
            summary += &format!("kept in {}, ", folder.display());
        }
        let [system, dataset] = self.names(run).map(String::clone);
        let (parameters, card) = (trial.model.size(), trial.model.card);
        results.write(&Record {
            system,
            dataset,
            seed: run.seed,
            recipe,
            version: card.version,
            device: format!("{} in {}", trial.tagger.device_name(), trial.tagger.precision()),
            model: keep.then(|| folder.clone()),
            parameters,
            best_epoch: card.best_epoch.unwrap_or_default(),
            temperature: card.temperature,
            min_score: card.min_score,
            history: card.history,
            training_speed: trial.speed,
            measured,
        })?;
        if !keep {
            fs::remove_dir_all(&folder).map_err(Error::io(&folder))?;
        }
        log::info!("finished {name}: {summary}{:.1} s", start.elapsed().as_secs_f64());
        Ok(())
    }

    /// The tables cover the whole grid, whichever process made the results.
    fn write_tables(&self, results: &Results, options: &ExperimentOptions) -> Result<Outcome> {
        let _turn = results.lock_tables()?;
        let records = results.read()?;
        let sections: Vec<Section> = (0..self.data.len())
            .filter_map(|dataset| self.section(dataset, &records, options))
            .collect();
        let stem = self.file.path.file_stem().unwrap_or_default().display().to_string();
        let tables = options.out.join(format!("{stem}.md"));
        let title = self.file.title.as_ref().unwrap_or(&stem);
        record::replace(&tables, markdown::document(title, &self.file.note, &sections).as_bytes())?;
        for (kind, contents) in spreadsheet::files(&sections) {
            record::replace(&options.out.join(format!("{stem}.{kind}.csv")), &contents)?;
        }
        Ok(Outcome { overview: markdown::overview(&sections), tables, ..Outcome::default() })
    }

    fn section<'a>(
        &'a self,
        dataset: usize,
        records: &'a BTreeMap<String, Record>,
        options: &ExperimentOptions,
    ) -> Option<Section<'a>> {
        let name = self.file.datasets[dataset].name.get_ref();
        // A dataset that nobody has chosen is not fetched only to find that it has no results.
        let is_used = self.data[dataset].get().is_some()
            || records.values().any(|record| record.dataset == *name);
        let data = is_used.then(|| self.data(dataset))??;
        let row = |(system, entry): (usize, &'a file::System)| {
            let key = |seed| self.recipe(Run { system, dataset, seed }, data, options).key();
            Row {
                system: entry.name.get_ref(),
                records: self.file.seeds.iter().filter_map(|&it| records.get(&key(it))).collect(),
                published: entry.published.get(name),
            }
        };
        Some(Section {
            dataset: name,
            sets: data.sets().map(|(set, _)| set).collect(),
            rows: self.file.systems.iter().enumerate().map(row).collect(),
            baseline: self.file.baseline(),
        })
    }
}
