import com.amazon.randomcutforest.config.TransformMethod;
import com.amazon.randomcutforest.parkservices.ThresholdedRandomCutForest;
import java.util.Scanner;

/** AWS's ThresholdedRandomCutForest as a peer: a line of values in, the flagged rows out. */
public class Forest {
    public static void main(String[] arguments) {
        Scanner lines = new Scanner(System.in);
        while (lines.hasNextLine()) {
            ThresholdedRandomCutForest forest = ThresholdedRandomCutForest.builder()
                .dimensions(8).shingleSize(8).internalShinglingEnabled(true).numberOfTrees(50)
                .anomalyRate(0.005).transformMethod(TransformMethod.NORMALIZE).autoAdjust(true)
                .randomSeed(0).build();
            String[] values = lines.nextLine().split(" ");
            for (int row = 0; row < values.length; row++) {
                double[] point = {Double.parseDouble(values[row])};
                if (forest.process(point, row).getAnomalyGrade() > 0) {
                    System.out.print(row + " ");
                }
            }
            System.out.println();
        }
    }
}
