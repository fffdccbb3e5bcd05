#include "ptx/unreadable.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ptx/declaration_parser.h"

namespace longhaul::ptx::syntax {
namespace {

constexpr auto kStatementStarts =
    std::to_array<std::string_view>({".visible", ".extern", ".weak", ".common", ".entry", ".func", ".global",
                                     ".const", ".shared", ".file", ".section", ".alias", ".address_size"});

bool starts_statement(const Token& token) { return std::ranges::count(kStatementStarts, token.text) != 0; }

class StatementSkipper {
 public:
  StatementSkipper(Lexer& lexer, const Scopes& scopes, const SyntaxError& error)
      : lexer_(lexer), scopes_(scopes), error_(error), text_{.line = error.line, .error = error.message} {}

  SkippedStatement skip(const Token& first) {
    lexer_.set_loose(true);
    lexer_.rewind(first);
    function_.line = first.line;
    const Linkage linkage = parse_linkage(lexer_);
    const bool is_function = lexer_.at(".entry") || lexer_.at(".func");
    is_unknown_directive_ = !starts_statement(first);
    if (is_function) {
      function_.linkage = linkage;
      skip_head();
    } else {
      lexer_.rewind(first);
    }
    const bool has_body = is_function && lexer_.at("{");
    skip_body();
    function_.blocks.emplace_back().code.push_back(
        {.opcode = std::string(kUnreadableOpcode), .operands = std::move(symbols_), .line = error_.line});
    function_.unreadable = std::move(text_);
    return {std::move(function_), has_body};
  }

 private:
  void advance() {
    if (lexer_.at(Token::Kind::End)) throw SyntaxError(error_);
    if (lexer_.at("{") || lexer_.at("(")) ++depth_;
    if (lexer_.at("}") || lexer_.at(")")) --depth_;
    if (depth_ < 0) throw SyntaxError(error_);
    last_ = lexer_.take();
  }

  // Returns the source from `start_` up to the next token, and starts the next piece there.
  std::string cut() {
    const char* const end =
        lexer_.at(Token::Kind::End) ? last_.text.data() + last_.text.size() : lexer_.peek().text.data();
    const char* const start = std::exchange(start_, end);
    return {start, start_};
  }

  void drop_token() {
    advance();
    start_ = last_.text.data() + last_.text.size();
  }

  void skip_head() {
    function_.is_kernel = lexer_.at(".entry");
    start_ = lexer_.peek().text.data();
    while (depth_ > 0 || !lexer_.at(Token::Kind::Name)) advance();
    text_.before_name = cut();
    function_.name = lexer_.peek().text;
    drop_token();
    for (bool in_pragma = false; depth_ > 0 || (!lexer_.at("{") && (in_pragma || !lexer_.at(";")));
         advance()) {
      if (lexer_.at(".pragma") || lexer_.at(";")) in_pragma = lexer_.at(".pragma");
    }
    text_.after_name = cut();
  }

  // An unknown directive need not end in `;`. It then ends with the text, or where a line starts a statement.
  bool at_next_statement() const {
    const Token& next = lexer_.peek();
    if (!is_unknown_directive_ || depth_ > 0) return false;
    return next.is(Token::Kind::End) || (next.line > last_.line && starts_statement(next));
  }

  bool at_last_token() const {
    if (lexer_.at(";")) return depth_ == 0;
    return lexer_.at("}") && depth_ == 1 && !has_initializer_;
  }

  void skip_body() {
    start_ = lexer_.peek().text.data();
    text_.body.emplace_back();
    while (!at_last_token()) {
      if (at_next_statement()) {
        lexer_.set_loose(false);
        text_.body.back() += cut();
        return;
      }
      skip_token();
    }
    lexer_.set_loose(false);
    text_.body.back() += cut();
    text_.body.back() += lexer_.take().text;
  }

  void skip_token() {
    const Token token = lexer_.peek();
    if (token.text == ".loc" || token.text == ".loc_intermediate") return drop_location();
    if (depth_ == 0 && token.text == "=") has_initializer_ = true;
    const bool is_name = token.is(Token::Kind::Name);
    const bool is_own_name = is_name && depth_ == 0 && function_.name.empty();
    if (is_own_name) function_.name = token.text;
    const Meaning* meaning = is_name && !is_own_name ? scopes_.find(token.text).meaning : nullptr;
    if (meaning == nullptr || meaning->symbol.empty()) {
      advance();
      return;
    }
    text_.body.back() += cut();
    text_.body.emplace_back();
    symbols_.push_back({.kind = Operand::Kind::Symbol, .name = meaning->symbol});
    drop_token();
  }

  // A location may name a label of a debug section, and those sections are dropped.
  void drop_location() {
    text_.body.back() += cut();
    drop_token();
    while (lexer_.at(Token::Kind::Integer) || lexer_.at(",") || lexer_.at("+") || lexer_.at("inlined_at") ||
           lexer_.at("function_name") || last_.text == "function_name") {
      drop_token();
    }
  }

  Lexer& lexer_;
  const Scopes& scopes_;
  const SyntaxError& error_;
  Unreadable text_;
  Function function_;
  std::vector<Operand> symbols_;
  Token last_;
  const char* start_ = nullptr;
  int depth_ = 0;
  bool is_unknown_directive_ = false;
  bool has_initializer_ = false;
};

}  // namespace

SkippedStatement skip_statement(Lexer& lexer, const Scopes& scopes, const Token& first,
                                const SyntaxError& error) {
  return StatementSkipper(lexer, scopes, error).skip(first);
}

}  // namespace longhaul::ptx::syntax
