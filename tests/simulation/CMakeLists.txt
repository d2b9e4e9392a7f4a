riomaster_executable(simulation SOURCES simulation.cc LIBRARIES riomaster::cli riomaster::core)
add_test(NAME simulation COMMAND simulation --seeds ${RIOMASTER_SEEDS})

if(RIOMASTER_SANITIZE)
  return()
endif()

# The same simulation on a copy of the core with bugs planted in it. PLANTED_BUG turns one on.
set(planted ${CMAKE_CURRENT_BINARY_DIR}/planted)
file(GLOB sources RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/master/core/*.cc)
foreach(file ${sources} master/server/committer.h)
  file(READ ${PROJECT_SOURCE_DIR}/${file} "text_${file}")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${file})
endforeach()

# Where `file` has the expression `right`, bug `name` uses `wrong`, which must break `promise`.
function(plant name file right wrong promise)
  string(FIND "${text_${file}}" "${right}" found)
  if(found EQUAL -1)
    message(FATAL_ERROR "cannot plant ${name}: ${file} no longer has ${right}")
  endif()
  string(REPLACE "${right}" "(Planted(\"${name}\") ? (${wrong}) : (${right}))" text "${text_${file}}")
  set("text_${file}" "${text}" PARENT_SCOPE)
  add_test(NAME simulation_catches_${name} COMMAND planted_simulation)
  set_tests_properties(simulation_catches_${name} PROPERTIES
    ENVIRONMENT PLANTED_BUG=${name} PASS_REGULAR_EXPRESSION "breaks: ${promise}")
endfunction()

plant(early_reply master/server/committer.h
  "writing_ ? current_ : ready_" "ready_" "no reply leaves before")
plant(progress_not_logged master/core/core.cc
  "options_.keep_changes" "!std::holds_alternative<Progressed>(change)" "replay equals")
plant(progress_not_in_snapshot master/core/state.cc
  "lease.consumed > 0" "false" "records are given up only")
plant(preemption_counts master/core/leases.cc
  "lease.consumed == 0" "true" "records are given up only")
plant(restore_rewinds_twice master/core/checkpoints.cc
  "std::ranges::count(dataset->meta.restores, key) > 0" "false" "(the ledger|a pass ends only)")
plant(leases_never_expire master/core/leases.cc
  "lease.dataset->meta.owner.empty()" "false" "the job ends once")

set(unit "#include <cstdlib>
#include <string_view>
inline bool Planted(std::string_view name) {
  static const std::string_view chosen = std::getenv(\"PLANTED_BUG\");
  return name == chosen;
}
")
foreach(file ${sources} master/server/committer.h)
  file(GENERATE OUTPUT ${planted}/${file} CONTENT "${text_${file}}")
  string(APPEND unit "#include \"${file}\"\n")
endforeach()
file(GENERATE OUTPUT ${planted}/all.cc CONTENT "${unit}#include \"tests/simulation/simulation.cc\"\n")
riomaster_executable(planted_simulation SOURCES ${planted}/all.cc LIBRARIES riomaster::cli riomaster::core)
target_include_directories(planted_simulation BEFORE PRIVATE ${planted})
target_compile_options(planted_simulation PRIVATE -O0)
