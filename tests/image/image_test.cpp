#include "image/image.h"

#include <gtest/gtest.h>

#include <array>
#include <tuple>

#include "image/coff_builder.h"
#include "image/cures.h"
#include "image/fatbin_builder.h"
#include "image/host_file.h"
#include "image/selection.h"

namespace longhaul::image {
namespace {

std::string ptx_for(const std::string& target, const std::string& items = "") {
  return ".version 8.0\n.target sm_" + target + "\n" + items;
}

TestEntry ptx_entry(std::uint32_t sm, std::uint64_t flags = 0) {
  return {TestEntry::kPtx, sm, ptx_for(std::to_string(sm)), flags};
}

TestEntry cubin_entry(std::uint32_t sm, std::uint32_t virtual_sm, std::uint64_t flags = 0) {
  return {TestEntry::kCubin, sm, make_empty_cubin(sm, virtual_sm), flags};
}

std::string outcome(const tl::expected<SelectedPtx, NoPtx>& selection) {
  return selection ? selection->target : selection.error().code;
}

TEST(Image, ReadsEveryCompression) {
  const std::string text = ptx_for("90", std::string(5000, ' ') + "// end");
  for (const std::uint64_t flags : {std::uint64_t{0}, TestEntry::kLz4, TestEntry::kZstd}) {
    const std::string fatbin =
        make_fatbin({cubin_entry(80, 80), {TestEntry::kPtx, 90, text, flags, "--fmad false"}});
    const std::vector<Entry> entries = entries_of(image_at(fatbin.data()).value()).value();
    ASSERT_EQ(entries.size(), 2U);
    EXPECT_EQ(target_name(entries[0]), "sm_80");
    EXPECT_EQ(target_name(entries[1]), "compute_90");
    EXPECT_EQ(entries[1].version, 80U);
    EXPECT_FALSE(entries[1].options.fuse_multiply_add);
    EXPECT_EQ(contents_of(entries[1]).value(), text);
  }
}

TEST(Image, ReadsAssemblerOptions) {
  const std::vector<std::tuple<std::string, bool, std::uint32_t, bool>> cases = {
      {"", true, 0, false},
      {" --fmad false -maxrregcount=40 --generate-line-info ", false, 40, false},
      {"-maxrregcount 32 -arch sm_90a -fmad=true", true, 32, false},
      {"-g --dont-merge-basicblocks", false, 0, true},
      {"-O0", false, 0, false},
      {"--opt-level=0 -O 3", true, 0, false},
  };
  for (const auto& [text, fuses, registers, debug] : cases) {
    const AssemblerOptions options = parse_assembler_options(text);
    EXPECT_EQ(std::tie(options.fuse_multiply_add, options.max_registers, options.debug),
              std::tie(fuses, registers, debug))
        << text;
  }
}

TEST(Image, DebugPtxIsNeverFused) {
  const std::string fatbin = make_fatbin({{TestEntry::kPtx, 90, ptx_for("90, debug")}});
  EXPECT_FALSE(select_newest_ptx(image_in(fatbin).value()).value().options.fuse_multiply_add);
}

TEST(Image, SizesWhatAPointerPointsTo) {
  for (const std::string& bytes : {make_fatbin({ptx_entry(90)}), make_empty_cubin(90, 90), ptx_for("90")}) {
    const std::string memory = bytes + std::string(1, '\0') + "other data";
    EXPECT_EQ(image_at(memory.data()).value().bytes, bytes);
  }
  EXPECT_EQ(image_at("").value().bytes, "");
  EXPECT_FALSE(image_at(nullptr));
}

TEST(Image, FollowsWrappersAndCopies) {
  struct Wrapper {
    std::uint32_t magic, version;
    const void* fatbin;
    const void* more;
  };
  Image copy;
  {
    const std::string whole = make_fatbin({cubin_entry(90, 90)});
    const std::string first =
        make_fatbin({{TestEntry::kPtx, 90, ptx_for("90", ".func f(.reg .f32 x) { mul.f32 x, x, x; }")}});
    const std::string second =
        make_fatbin({{TestEntry::kPtx, 90, ptx_for("90", ".func g(.reg .f64 x) { mul.f64 x, x, x; }"), 0,
                      "--fmad false"}});
    const std::string foreign = make_fatbin({cubin_entry(90, 90)});
    const std::array<const char*, 4> list = {first.data(), foreign.data(), second.data(), nullptr};
    const Wrapper plain{0x466243B1, 1, first.data(), "a file's name"};
    EXPECT_EQ(image_at(&plain).value().bytes, first);
    const Wrapper linked{0x466243B1, 2, whole.data(), static_cast<const void*>(list.data())};
    copy = copy_of(image_at(&linked).value());
  }
  const SelectedPtx selected = select_ptx(copy, {.sm = 90}).value();
  EXPECT_TRUE(selected.linked);
  EXPECT_TRUE(selected.options.fuse_multiply_add);
  EXPECT_NE(selected.text.find("mul.f32"), std::string::npos);
  EXPECT_NE(selected.text.find("mul.rn.f64"), std::string::npos);
}

TEST(Image, SelectsThePtxOfTheCodeThatWouldRun) {
  constexpr auto kA = TestEntry::kOnlyThisSm;
  constexpr auto kF = TestEntry::kFamily;
  const std::vector<std::tuple<std::vector<TestEntry>, Device, std::string>> cases = {
      {{cubin_entry(90, 90), ptx_entry(90)}, {90}, "compute_90"},
      {{ptx_entry(52), ptx_entry(80), ptx_entry(100)}, {90}, "compute_80"},
      {{cubin_entry(80, 80), ptx_entry(80), ptx_entry(86)}, {89}, "compute_80"},
      {{cubin_entry(80, 80), ptx_entry(80), ptx_entry(86)}, {90}, "compute_86"},
      {{cubin_entry(86, 75), ptx_entry(75), ptx_entry(86)}, {86}, "compute_75"},
      {{cubin_entry(90, 90, kA), ptx_entry(90), ptx_entry(90, kA)}, {90}, "compute_90a"},
      {{cubin_entry(90, 90, kA), ptx_entry(90), ptx_entry(90, kA)}, {100}, "compute_90"},
      {{ptx_entry(90), ptx_entry(100, kF)}, {103}, "compute_100f"},
      {{ptx_entry(90), ptx_entry(100, kF)}, {120}, "compute_90"},
      {{cubin_entry(90, 90), ptx_entry(75)}, {.sm = 90, .runs_cubins = false}, "compute_75"},
      {{cubin_entry(90, 90), ptx_entry(75)}, {90}, "ptx-of-other-architecture"},
      {{cubin_entry(90, 90, kA), ptx_entry(90)}, {90}, "ptx-of-other-architecture"},
      {{cubin_entry(90, 90)}, {90}, "no-ptx"},
      {{cubin_entry(90, 90), ptx_entry(90)}, {90, 78}, "compute_90"},
      {{cubin_entry(80, 80), ptx_entry(80), ptx_entry(86)}, {87}, "compute_86"},
      {{cubin_entry(70, 70), ptx_entry(60)}, {72}, "compute_60"},
      {{cubin_entry(87, 80), ptx_entry(80), ptx_entry(87)}, {87}, "compute_80"},
      {{cubin_entry(80, 80), cubin_entry(87, 87), ptx_entry(80)}, {89}, "compute_80"},
      {{cubin_entry(86, 86)}, {87}, "no-code-for-device"},
      {{cubin_entry(86, 86), ptx_entry(90)}, {80}, "no-code-for-device"},
      {{{TestEntry::kLtoIr, 90, "ir"}, ptx_entry(90)}, {90}, "link-time-optimised"},
      {{{TestEntry::kCubin, 90, "junk"}, ptx_entry(90)}, {90}, "unreadable-image"},
  };
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const auto& [entries, device, expected] = cases[i];
    const std::string fatbin = make_fatbin(entries);
    EXPECT_EQ(outcome(select_ptx(image_in(fatbin).value(), device)), expected) << "case " << i;
  }
}

TEST(Image, LowersTheVersionToTheDriversOnEveryRoute) {
  const std::string text = "// Not .version 9.5\n.version\t10.1\n.target sm_90\n";
  const std::string fatbin = make_fatbin({cubin_entry(90, 90), {TestEntry::kPtx, 90, text}});
  for (const Image& image : {Image{Format::Ptx, text}, Image{Format::Fatbin, fatbin}}) {
    const SelectedPtx selected = select_ptx(image, {90, 88}).value();
    EXPECT_EQ(selected.text, "// Not .version 9.5\n.version\t8.8\n.target sm_90\n");
    EXPECT_TRUE(selected.lowered);
    EXPECT_FALSE(select_ptx(image, {90, 101}).value().lowered);
  }
  const SelectedPtx linked = select_ptx({Format::Fatbin, fatbin, {fatbin, fatbin}}, {90, 88}).value();
  EXPECT_TRUE(linked.lowered && linked.text.starts_with(".version 8.8\n"));
}

TEST(Image, ReadsConcatenatedEntries) {
  const std::string older = ptx_for("80", std::string(500, ' '));
  for (const std::uint64_t flags : {TestEntry::kLz4, TestEntry::kZstd}) {
    const std::string fatbin = make_concatenated_fatbin({{TestEntry::kPtx, 80, older, 0, "-O 3 -g "},
                                                         ptx_entry(90, TestEntry::kOnlyThisSm),
                                                         cubin_entry(80, 80)},
                                                        flags);
    const Image image = image_in(fatbin).value();
    EXPECT_EQ(select_ptx(image, {86}).value().text, older);
    EXPECT_TRUE(select_ptx(image, {86}).value().options.debug);
    EXPECT_EQ(select_machine_code(image, {86}).value(), make_empty_cubin(80, 80));
    EXPECT_EQ(outcome(select_ptx(image, {90})), "compute_90a");
    // These are the number of parts, and the first part's offset and size.
    for (const std::size_t offset : {16 + 64, 16 + 72 + 4, 16 + 72 + 8}) {
      std::string bad = fatbin;
      poke(bad, offset, std::uint32_t{1} << 30);
      EXPECT_EQ(outcome(select_ptx(image_in(bad).value(), {86})), "unreadable-image") << offset;
    }
  }
}

TEST(Image, ACureNamesTheBuildersOwnSetting) {
  const auto says = [](Builder builder, std::string_view part) {
    return add_ptx_cure("compute_100a", builder).find(part) != std::string::npos;
  };
  EXPECT_TRUE(says(Builder::Nvcc, "arch=compute_100a,code=compute_100a in NVCC_APPEND_FLAGS"));
  EXPECT_TRUE(says(Builder::Nvcc, " 100a-virtual in CMAKE_CUDA_ARCHITECTURES"));
  EXPECT_TRUE(says(Builder::VisualStudio, " compute_100a,compute_100a in Visual Studio"));
  EXPECT_TRUE(says(Builder::PyTorch, "TORCH_CUDA_ARCH_LIST=10.0a+PTX"));
}

TEST(Image, DistrustsALinkedFileThatHoldsLtoIr) {
  const std::string whole = make_fatbin({cubin_entry(90, 90)});
  const std::string part = make_fatbin({cubin_entry(90, 90), ptx_entry(90), {TestEntry::kLtoIr, 90, "ir"}});
  EXPECT_EQ(outcome(select_ptx({Format::Fatbin, whole, {part}}, {90})), "link-time-optimised");
}

TEST(Image, SelectsTheNewestUsablePtxWithoutADevice) {
  const std::string fatbin = make_fatbin({ptx_entry(75), ptx_entry(80), cubin_entry(90, 90)});
  EXPECT_EQ(outcome(select_newest_ptx(image_in(fatbin).value())), "compute_80");
}

TEST(Image, KnowsEachDriversPtxVersion) {
  const std::vector<std::pair<int, std::uint32_t>> cases = {
      {10020, 65}, {11040, 74}, {12000, 80}, {12050, 85}, {12060, 85}, {12080, 87}, {12090, 88}, {13000, 90}};
  for (const auto& [driver, version] : cases) EXPECT_EQ(newest_ptx_version(driver), version) << driver;
}

std::string first_error(std::string_view file) {
  const auto images = find_images(file);
  if (!images) return images.error().message;
  for (const Image& image : *images) {
    if (const auto selection = select_newest_ptx(image); !selection) return selection.error().reason;
  }
  return "";
}

TEST(Image, RefusesDamageAndExcess) {
  const std::string good = make_fatbin({ptx_entry(90, TestEntry::kZstd)});
  const std::vector<std::tuple<std::size_t, std::uint64_t, std::string>> cases = {
      {8, ~std::uint64_t{0}, "over the limit of 4294967296"},
      {8, 4096, "a fatbin is truncated"},
      {16 + 8, 4096, "entry 1 of a fatbin is truncated or damaged"},
      {16 + 56, std::uint64_t{1} << 40, "over the limit of 1073741824"},
      {16 + 56, std::uint64_t{1} << 29, "the compressed code for compute_90 is damaged"},
      {16 + 56, 5, "the compressed code for compute_90 is damaged"},
  };
  ASSERT_EQ(first_error(good), "");
  for (const auto& [offset, value, message] : cases) {
    std::string bad = good;
    poke(bad, offset, value);
    EXPECT_NE(first_error(bad).find(message), std::string::npos) << first_error(bad);
  }
  for (std::size_t size = 4; size < good.size(); ++size) {
    EXPECT_NE(first_error(good.substr(0, size)).find("truncated"), std::string::npos) << size;
  }
}

TEST(Image, ReadsWindowsProgramsObjectsAndLibraries) {
  const std::string first = make_fatbin({ptx_entry(80)});
  const std::string second = make_fatbin({ptx_entry(90, TestEntry::kZstd)});
  const TestSections sections = {{".text", "code"}, {".nv_fatbin", first + std::string(24, '\0') + second}};
  const auto fatbins = [](std::string_view file) {
    std::vector<std::string> found;
    for (const Image& image : find_images(file).value_or(std::vector<Image>()))
      found.emplace_back(image.bytes);
    return found;
  };
  for (const CoffKind kind : {CoffKind::Program, CoffKind::Object, CoffKind::BigObject})
    EXPECT_EQ(fatbins(make_coff(kind, sections)), (std::vector{first, second}));

  std::string library = "!<arch>\n";
  const std::string import_member(
      "\0\0\xFF\xFF\0\0\x64\x86"
      "0123456789abcdefghijklmn",
      32);
  for (const std::string& member :
       {std::string("MZ.obj"), import_member, make_coff(CoffKind::Object, sections)})
    library +=
        fmt::format("{:48}{:<10}`\n{}{}", "name/", member.size(), member, member.size() % 2 != 0 ? "\n" : "");
  EXPECT_EQ(fatbins(library), (std::vector{first, second}));
}

TEST(Image, FollowsAWindowsProgramsWrappersAndImports) {
  const std::string plain = make_fatbin({ptx_entry(80)});
  const std::string part = make_fatbin({ptx_entry(90)});
  std::string wrapper(24, '\0');
  poke(wrapper, 0, std::uint64_t{0x2'466243B1});
  poke(wrapper, 8, kTestImageBase + test_address(0) + plain.size());
  TestSections sections = {{".nv_fatbin", plain + make_fatbin({cubin_entry(90, 90)})},
                           {"__nv_relfatbin", part},
                           {".nvFatBinSegment", wrapper}};
  const std::string program = make_coff(CoffKind::Program, sections);
  const auto images = find_images(program).value();
  ASSERT_EQ(images.size(), 2U);
  EXPECT_TRUE(images[0].prelink.empty());
  EXPECT_EQ(images[1].prelink, std::vector<std::string_view>{part});

  EXPECT_EQ(runtime_linkage(program), RuntimeLinkage::Static);
  std::string imports = std::string(40, '\0') + "cudart64_13.dll";
  poke(imports, 12, test_address(3) + 40);
  sections.emplace_back(".idata", imports);
  EXPECT_EQ(runtime_linkage(make_coff(CoffKind::Program, sections)), RuntimeLinkage::Shared);
  EXPECT_EQ(runtime_linkage(make_coff(CoffKind::Program, {{".text", "code"}})), RuntimeLinkage::None);
}

TEST(Image, RefusesDamagedWindowsFiles) {
  const TestSections sections = {{".text", std::string(900, 'x')},
                                 {".nv_fatbin", make_fatbin({ptx_entry(90)})}};
  const std::string good = make_coff(CoffKind::Program, sections);
  for (std::size_t size = 2; size < good.size(); ++size)
    EXPECT_NE(first_error(good.substr(0, size)).find("truncated"), std::string::npos) << size;
  const std::vector<std::tuple<std::size_t, std::uint32_t, std::string>> cases = {
      {0x3C, 0xFFFFFFFF, "headers are"},
      {88, 0x10B, "32-bit"},
      {70, 0xFFFF, "list of sections"},
      {328 + 12, 0xFFFFFFFF, "sections are"},  // Out of order.
      {368 + 20, 0xFFFFFFF0, "sections are"}};
  for (const auto& [offset, value, message] : cases) {
    std::string bad = good;
    poke(bad, offset, value);
    EXPECT_NE(first_error(bad).find(message), std::string::npos) << offset << first_error(bad);
  }
}

TEST(Image, TellsPtxFromOtherText) {
  EXPECT_EQ(find_images("// note\n" + ptx_for("90")).value().size(), 1U);
  EXPECT_EQ(find_images(".entry broken").value().size(), 1U);
  EXPECT_TRUE(find_images("print(sys.version)\n").value().empty());
  EXPECT_TRUE(find_images("").value().empty());
}

}  // namespace
}  // namespace longhaul::image
