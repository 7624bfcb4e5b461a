//! The small steps that statements are read with: words, names, lists, options and queries.

use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{self, Ident};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use super::grammar::{self, Grammar};
use super::{fold, limits, qualifiers, split_name};
use crate::{MARK, Mentions, Name, Options, Query, ReadClause};
use evenkeel_error::{Code, Error, Place, Result};

pub struct Cursor<'a> {
    text: &'a str,
    pub parser: Parser<'static>,
    pub mentions: Arc<Mentions>,
    /// Whether the statement ends in `EMIT ON WINDOW CLOSE`, and nothing has made use of that yet.
    pub emits_on_close: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Result<Self> {
        limits::check_length(text, limits::MAX_STATEMENT_BYTES)?;
        let text = text.trim_start_matches('\u{feff}');
        let mut tokens = grammar::tokenize(text)?;
        limits::check_shape(&tokens)?;
        let emits_on_close = take_emit(&mut tokens);
        let mut mentions = qualifiers::check_names(&mut tokens)?;
        let tokens = grammar::rewrite(tokens).map_err(|refusal| {
            Code::NotSupported.error(refusal.message).at(Place::known(refusal.location.line, refusal.location.column))
        })?;
        let tokens = qualifiers::lift(tokens, &mut mentions.qualifiers)?;
        Ok(Self { text, mentions: Arc::new(mentions), emits_on_close, ..Self::over(tokens) })
    }

    pub fn over(tokens: Vec<TokenWithSpan>) -> Self {
        // Each level of brackets costs the parser up to three levels of recursion.
        let parser = Parser::new(&Grammar).with_recursion_limit(3 * limits::MAX_NESTING + 8);
        Self {
            text: "",
            parser: parser.with_tokens_with_locations(tokens),
            mentions: Arc::default(),
            emits_on_close: false,
        }
    }

    pub fn finish(&mut self) -> Result<()> {
        let mut ended = false;
        while self.eat_token(&Token::SemiColon) {
            ended = true;
        }
        match self.peek(0) {
            Token::EOF if self.emits_on_close => {
                Err(self.refuse("EMIT ON WINDOW CLOSE is only for CREATE PIPELINE; a query or a view is never final"))
            }
            Token::EOF => Ok(()),
            _ if ended => Err(self.refuse("only one statement can be run at a time")),
            _ if self.at("RETURNING") => {
                Err(self.unsupported("RETURNING is not supported; query the table afterwards"))
            }
            _ => Err(self.expected("the end of the statement")),
        }
    }

    /// Where the next token starts, or else where the last one ends.
    pub fn place(&self) -> Option<Place> {
        let next = self.parser.peek_token_ref().span.start;
        let last = || {
            (0..self.parser.index()).rev().map(|index| self.parser.token_at(index).span.end).find(|end| end.line > 0)
        };
        Place::known(next.line, next.column).or_else(|| last().and_then(|end| Place::known(end.line, end.column)))
    }

    pub fn refuse(&self, message: impl Into<String>) -> Error {
        Error::invalid(message).at(self.place())
    }

    pub fn syntax_error(&self, cause: impl std::fmt::Display) -> Error {
        Code::Syntax.error(format!("syntax error: {cause}")).at(self.place())
    }

    pub fn unsupported(&self, message: impl Into<String>) -> Error {
        Code::NotSupported.error(message).at(self.place())
    }

    pub fn expected(&self, what: &str) -> Error {
        let found = match self.peek(0) {
            Token::EOF => "the end of the statement".to_owned(),
            token => token.to_string().chars().take(40).collect(),
        };
        self.syntax_error(format!("expected {what}, found {found}"))
    }

    pub fn peek(&self, ahead: usize) -> &Token {
        &self.parser.peek_nth_token_ref(ahead).token
    }

    /// Whether the unquoted words of `phrase` come next, after `ahead` other tokens.
    pub fn at_ahead(&self, ahead: usize, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(index, expected)| {
            matches!(self.peek(ahead + index), Token::Word(word)
                if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected))
        })
    }

    pub fn at(&self, phrase: &str) -> bool {
        self.at_ahead(0, phrase)
    }

    pub fn at_end(&self) -> bool {
        matches!(self.peek(0), Token::EOF | Token::SemiColon)
    }

    pub fn at_query(&self) -> bool {
        let brackets = (0..).take_while(|ahead| *self.peek(*ahead) == Token::LParen).count();
        ["SELECT", "WITH", "VALUES", "FROM"].iter().any(|word| self.at_ahead(brackets, word))
    }

    pub fn eat(&mut self, phrase: &str) -> bool {
        let found = self.at(phrase);
        if found {
            phrase.split(' ').for_each(|_| self.parser.advance_token());
        }
        found
    }

    pub fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    pub fn eat_token(&mut self, token: &Token) -> bool {
        self.parser.consume_token(token)
    }

    pub fn expect(&mut self, phrase: &str) -> Result<()> {
        if self.eat(phrase) { Ok(()) } else { Err(self.expected(phrase)) }
    }

    pub fn expect_token(&mut self, token: &Token) -> Result<()> {
        if self.eat_token(token) { Ok(()) } else { Err(self.expected(&token.to_string())) }
    }

    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat_token(&Token::Comma) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn bracketed<T>(&mut self, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect_token(&Token::LParen)?;
        let items = self.list(item)?;
        if self.eat_token(&Token::RParen) { Ok(items) } else { Err(self.expected("a comma or )")) }
    }

    pub fn ident(&mut self) -> Result<Ident> {
        match self.peek(0) {
            Token::Word(word) if !word.value.is_empty() => Ok(self.parser.parse_identifier()?),
            _ => Err(self.expected("a name")),
        }
    }

    /// A name of one part.
    pub fn word(&mut self) -> Result<String> {
        Ok(fold(&self.ident()?))
    }

    /// `(a, b)`, with no name twice.
    pub fn column_list(&mut self) -> Result<Vec<String>> {
        let mut seen = std::collections::HashSet::new();
        self.bracketed(|cursor| {
            let (place, name) = (cursor.place(), cursor.word()?);
            if seen.insert(name.clone()) {
                Ok(name)
            } else {
                Err(Error::invalid(format!("column {name} is named twice")).at(place))
            }
        })
    }

    pub fn optional_column_list(&mut self) -> Result<Vec<String>> {
        if *self.peek(0) == Token::LParen { self.column_list() } else { Ok(Vec::new()) }
    }

    pub fn dotted(&mut self) -> Result<Vec<Ident>> {
        let mut parts = vec![self.ident()?];
        while self.eat_token(&Token::Period) {
            parts.push(self.ident()?);
        }
        Ok(parts)
    }

    pub fn name(&mut self) -> Result<Name> {
        match self.name_and_read()? {
            (name, None) => Ok(name),
            (name, Some(read)) => {
                Err(Error::invalid(format!("the past and the changes of {name} can only be queried")).at(read.place))
            }
        }
    }

    pub fn name_and_read(&mut self) -> Result<(Name, Option<ReadClause>)> {
        let place = self.place();
        let (name, index) = split_name(&self.dotted()?.iter().collect::<Vec<_>>())?;
        let qualifier = index.and_then(|index| self.mentions.qualifiers.get(index)).cloned().unwrap_or_default();
        if qualifier.partitions.is_some() {
            return Err(Error::invalid("PARTITION (...) is only for reading a stream; use WHERE").at(place));
        }
        Ok((name, qualifier.read))
    }

    pub fn string(&mut self) -> Option<String> {
        let text = match self.peek(0) {
            Token::SingleQuotedString(text) | Token::EscapedStringLiteral(text) => text.clone(),
            Token::DollarQuotedString(quoted) => quoted.value.clone(),
            _ => return None,
        };
        self.parser.advance_token();
        Some(text)
    }

    /// A string, number or word, as text.
    pub fn scalar(&mut self) -> Option<String> {
        let (tokens, text) = match (self.peek(0), self.peek(1)) {
            (Token::Minus, Token::Number(digits, _)) => (2, format!("-{digits}")),
            (Token::Plus, Token::Number(digits, _)) => (2, digits.clone()),
            (Token::Number(digits, _), _) => (1, digits.clone()),
            (Token::Word(word), _) if word.quote_style.is_some() => (1, word.value.clone()),
            (Token::Word(word), _) => (1, word.value.to_ascii_lowercase()),
            _ => return self.string(),
        };
        (0..tokens).for_each(|_| self.parser.advance_token());
        Some(text)
    }

    pub fn option_name(&mut self) -> Result<String> {
        match self.string() {
            Some(name) => Ok(name),
            None => Ok(self.dotted()?.iter().map(fold).collect::<Vec<_>>().join(".")),
        }
    }

    /// `(name = value, ...)`. As in PostgreSQL's `COPY`, the `=` is optional and a name alone means true.
    pub fn option_list(&mut self, options: &mut Options) -> Result<()> {
        self.bracketed(|cursor| {
            let (place, name) = (cursor.place(), cursor.option_name()?);
            let assigned = cursor.eat_token(&Token::Eq) || cursor.eat_token(&Token::RArrow);
            let alone = !assigned && matches!(cursor.peek(0), Token::Comma | Token::RParen);
            let value = if alone { "true".to_owned() } else { cursor.option_value(&name)? };
            options.push(&name, value, place)
        })?;
        Ok(())
    }

    fn option_value(&mut self, name: &str) -> Result<String> {
        let scalar = |cursor: &mut Self| cursor.scalar().ok_or_else(|| cursor.expected(&format!("a value for {name}")));
        if *self.peek(0) == Token::LParen { Ok(self.bracketed(scalar)?.join(",")) } else { scalar(self) }
    }

    /// Reads `WITH (...)` or `PROPERTIES (...)`, if one comes next.
    pub fn with_options(&mut self, options: &mut Options) -> Result<bool> {
        let found = *self.peek(1) == Token::LParen && self.eat_any(&["WITH", "PROPERTIES"]);
        if found {
            self.option_list(options)?;
        }
        Ok(found)
    }

    pub fn expression(&mut self) -> Result<ast::Expr> {
        Ok(self.parser.parse_expr()?)
    }

    pub fn query(&mut self) -> Result<Query> {
        let first = self.parser.index();
        let tree = self.query_tree()?;
        Ok(self.query_since(first, *tree))
    }

    pub fn query_tree(&mut self) -> Result<Box<ast::Query>> {
        let first = self.parser.index();
        let error: Error = match self.parser.parse_query() {
            Ok(tree) => return Ok(tree),
            Err(error) => error.into(),
        };
        let is_syntax = error.code() == Code::Syntax;
        Err(error.place().filter(|_| is_syntax).and_then(|place| self.error_in_subquery(first, place)).unwrap_or(error))
    }

    /// When a subquery in `FROM` has an error, the parser tries it again as a join in brackets, and reports why it is
    /// none. So the subquery in which it gave up is read by itself.
    fn error_in_subquery(&self, first: usize, place: Place) -> Option<Error> {
        let tokens =
            |from: usize| (from..).map(|index| self.parser.token_at(index)).take_while(|it| it.token != Token::EOF);
        let mut unclosed = Vec::new();
        let is_before = |at: Location| (at.line as usize, at.column as usize) < (place.line, place.column);
        for (token, index) in tokens(first).take_while(|token| is_before(token.span.start)).zip(first..) {
            match token.token {
                Token::LParen => unclosed.push(index + 1),
                Token::RParen => _ = unclosed.pop(),
                _ => {}
            }
        }
        let opens_query = |start: &usize| {
            let word = tokens(*start).find(|token| !matches!(token.token, Token::Whitespace(_)));
            word.is_some_and(|word| matches!(word.token.to_string().to_uppercase().as_str(), "SELECT" | "WITH"))
        };
        let mut subquery = Self::over(tokens(unclosed.into_iter().rfind(opens_query)?).cloned().collect());
        subquery.query_tree().and_then(|_| subquery.expect_token(&Token::RParen)).err()
    }

    pub fn query_since(&self, first: usize, tree: ast::Query) -> Query {
        Query {
            text: self.text_since(first).to_owned(),
            typed: true,
            tree: Arc::new(tree),
            mentions: self.mentions.clone(),
        }
    }

    /// The text from the token at index `first` to the last one read.
    pub fn text_since(&self, first: usize) -> &'a str {
        let start = self.parser.token_at(first).span.start;
        let read = (first..self.parser.index()).rev().map(|index| self.parser.token_at(index).span.end);
        let end = read.max().unwrap_or(start);
        self.text.get(self.offset(start)..self.offset(end)).unwrap_or_default()
    }

    fn offset(&self, location: Location) -> usize {
        let lines = self.text.split_inclusive('\n').take(location.line.saturating_sub(1) as usize);
        let start: usize = lines.map(str::len).sum();
        let columns = self.text[start..].chars().take(location.column.saturating_sub(1) as usize);
        start + columns.map(char::len_utf8).sum::<usize>()
    }
}

/// Removes a last `EMIT ON WINDOW CLOSE`, whose first word would pass for an alias.
fn take_emit(tokens: &mut Vec<TokenWithSpan>) -> bool {
    const WORDS: [&str; 4] = ["EMIT", "ON", "WINDOW", "CLOSE"];
    let end = tokens.iter().rposition(|token| token.token != Token::SemiColon).map_or(0, |last| last + 1);
    let Some(start) = end.checked_sub(WORDS.len()) else { return false };
    let is_word = |(token, wanted): (&TokenWithSpan, &str)| matches!(&token.token, Token::Word(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(wanted));
    let found = tokens[start..end].iter().zip(WORDS).all(is_word);
    if found {
        tokens.drain(start..end);
    }
    found
}

/// Generated names must stay apart from the user's.
pub fn check_word(word: &str, location: Location) -> Result<()> {
    if word.contains([MARK, '\0']) {
        let place = Place::known(location.line, location.column);
        return Err(Error::invalid("a name cannot hold the control characters 0 and 1").at(place));
    }
    Ok(())
}
