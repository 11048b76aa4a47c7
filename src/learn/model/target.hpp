// Works out what a table's target columns ask for, and turns them into numbers.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "io/table/plan.hpp"
#include "learn/model/problem.hpp"

namespace indwell::model {

/// Makes sure that a column that may hold labels keeps their spelling.
void plan_target(io::ColumnPlan& plan, std::optional<Task> task, std::size_t target_count);

/// Settles the task and the labels, and leaves the target columns as `Examples` describes them.
Target learn_target(Examples& examples, std::span<const io::ColumnPlan> plans, std::optional<Task> task);

/// Replaces each cell by its position in `labels`, or by -1.
void number_labels(Column& column, std::span<const std::string> labels);

}  // namespace indwell::model
