# Writes tables/r_* as R does by default. Run it in this folder.

mixed <- data.frame(
  name = c("Adélie, 5\" tall", "two\nlines; \"quoted\"", NA),
  mass = c(1.234, NA, 1e5),
  adult = c(TRUE, FALSE, NA),
  seen = as.Date(c("2020-01-02", NA, "2021-03-04"))
)
frames <- list(
  mixed = mixed,
  text = data.frame(colour = c("red", "dark blue"), shape = c("round", "flat"), row.names = c("a b", "c")),
  vector = c(1.5, 2.5),
  words = c("a b", "c"),
  matrix = matrix(c(1.5, 3, 2, 4), 2),
  doses = data.frame("5" = c(7, 1), "20" = c(2, 9), check.names = FALSE),
  cases = data.frame(X = 1:2, x = c(0.5, 1.5))
)
for (name in names(frames)) {
  path <- function(writer) sprintf("tables/r_%s.%s", name, writer)
  write.csv(frames[[name]], path("csv"))
  write.csv2(frames[[name]], path("csv2"))
  write.table(frames[[name]], path("table"))
  write.table(frames[[name]], path("tsv"), sep = "\t")
}
