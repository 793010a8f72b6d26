# Writes marioni_edger.csv: edgeR's likelihood-ratio test of liver against kidney.
library(edgeR)
counts <- read.csv("marioni.csv", row.names = 1)
design <- model.matrix(~ grepl("Liver", names(counts)))
genes <- estimateDisp(calcNormFactors(DGEList(counts), method = "RLE"), design)
table <- topTags(glmLRT(glmFit(genes, design)), n = Inf, sort.by = "none")$table
write.csv(data.frame(log2_ratio = round(table$logFC, 3), fdr = signif(table$FDR, 3)), "marioni_edger.csv", row.names = FALSE)
